"""Device selection, with installation advice when this torch build cannot use a GPU."""

import re
from typing import Any

import torch
from torch import nn

from extswap.errors import BadSetting

SETTING_NAME = "EXTSWAP_DEVICES"
VOLTA_INSTALL_COMMAND = (
    "pip install --force-reinstall torch==2.14.1 torchvision==0.29.1 "
    "--index-url https://download.pytorch.org/whl/cu126"
)


def has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """A cubin (`sm_`) runs on later GPUs of its major version, PTX (`compute_`) on any later."""
    for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(architectures)):
        target = divmod(int(number), 10)
        if target <= capability and (kind == "compute" or target[0] == capability[0]):
            return True
    return False


def _check_gpu(device: torch.device) -> None:
    build = f"torch {torch.__version__}"
    if (device.index or 0) >= (gpu_count := torch.cuda.device_count()):
        raise BadSetting(f"There is no {device}: {build} sees {gpu_count} GPUs.", SETTING_NAME)
    if not torch.cuda.is_available():
        advice = f"Update the driver, or run: {VOLTA_INSTALL_COMMAND}"
        raise BadSetting(f"{build} cannot use this NVIDIA driver. {advice}", SETTING_NAME)
    capability = torch.cuda.get_device_capability(device)
    if not has_kernels(capability, torch.cuda.get_arch_list()):
        gpu = f"{torch.cuda.get_device_name(device)} (sm_{capability[0]}{capability[1]})"
        is_volta = capability < (7, 5)
        advice = f"Run: {VOLTA_INSTALL_COMMAND}" if is_volta else "Install one for a later CUDA."
        raise BadSetting(f"{build} has no kernels for the {gpu}. {advice}", SETTING_NAME)


def resolve_device(name: str | None) -> torch.device:
    """The named device, or by default a GPU if one is available. Raises if torch cannot use it."""
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda":
        _check_gpu(device)
    return device


def move_to_device(network: nn.Module, device: torch.device | str) -> Any:
    """Move `network` in place, in the channels-last layout, in which convolutions run fastest."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
