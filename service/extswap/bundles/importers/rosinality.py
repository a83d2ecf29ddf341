"""Converts rosinality's stylegan2-pytorch checkpoints, whose keys and axes are not NVIDIA's."""

import re
from typing import Any

import torch
from torch import Tensor

from extswap.bundles.importers.nvidia import build_generator, get_noise_key
from extswap.networks.generator import Generator

PARAMETER_NAMES = {
    "conv.weight": "weight",
    "conv.modulation.weight": "affine.weight",
    "conv.modulation.bias": "affine.bias",
    "activate.bias": "bias",
    "bias": "bias",
    "noise.weight": "noise_strength",
}


def _convert_parameter(key: str, tensor: Tensor) -> tuple[str, Tensor]:
    key = re.sub(r"^(conv|to_rgb)1\.", r"\1s.-1.", key)  # the 4 px block comes before the lists
    match key.split(".", 2):
        case ["style", index, parameter]:
            return f"mapping.fc{int(index) - 1}.{parameter}", tensor
        case ["input", _]:
            return "synthesis.b4.const", tensor[0]
        case ["noises", name]:
            return get_noise_key(int(name.removeprefix("noise_"))), tensor[0, 0]
        case ["convs", index, parameter]:
            layer = f"b{2 ** (int(index) // 2 + 3)}.conv{int(index) % 2}"
        case ["to_rgbs", index, parameter]:
            layer = f"b{2 ** (int(index) + 3)}.torgb"
        case _:
            return key, tensor
    if parameter in ("conv.weight", "noise.weight"):
        tensor = tensor[0]
    elif "bias" in parameter:
        tensor = tensor.flatten()
    return f"synthesis.{layer}.{PARAMETER_NAMES[parameter]}", tensor


@torch.no_grad()
def convert_checkpoint(checkpoint: dict[str, Any]) -> Generator:
    weights = checkpoint["g_ema"].items()
    state = dict(
        _convert_parameter(key, value) for key, value in weights if not key.endswith(".kernel")
    )
    generator = build_generator(state, conv_clamp=None)
    generator.load_state_dict(dict(generator.named_buffers()) | state)
    if (w_avg := checkpoint.get("latent_avg")) is None:  # training checkpoints do not have it
        rng = torch.Generator().manual_seed(0)
        z = torch.randn(10_000, generator.config.z_dim, generator=rng)
        w_avg = generator.mapping(z).mean(0)
    generator.mapping.w_avg.copy_(w_avg.flatten())
    return generator
