"""The choice of floating-point precision for a device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.cpu._is_avx512_bf16_supported()  # older supported releases have no public query


def get_fast_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it, else fp32. Neither needs loss scaling."""
    return torch.bfloat16 if has_native_bf16(device) else torch.float32


def get_half_dtype(device: torch.device) -> torch.dtype:
    """Like `get_fast_dtype`, but fp16 on a GPU without bf16, such as a V100."""
    if device.type == "cuda" and not has_native_bf16(device):
        return torch.float16
    return get_fast_dtype(device)


def create_grad_scaler(device: torch.device, dtype: torch.dtype) -> torch.amp.GradScaler:
    """Loss scaling against the underflow of fp16 gradients. Disabled for any other `dtype`."""
    return torch.amp.GradScaler(device.type, init_scale=256.0, enabled=dtype == torch.float16)


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    """Autocast to `dtype`, by default `get_fast_dtype(device)`. Disabled for fp32."""
    dtype = dtype or get_fast_dtype(device)
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled, cache_enabled=False)


def wrap_in_autocast(
    network: nn.Module, dtype: torch.dtype | None = None
) -> Callable[[Tensor], Any]:
    """A function that runs `network`, and nothing around it, under `autocast`."""

    def run_network(inputs: Tensor) -> Any:
        with autocast(inputs.device, dtype):
            return network(inputs)

    return run_network
