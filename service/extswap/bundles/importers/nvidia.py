"""Converts NVIDIA's StyleGAN2 pickles, from PyTorch and from TensorFlow."""

import re
from typing import Any

import torch
from torch import Tensor

from extswap.errors import BadCheckpoint
from extswap.networks.generator import Generator, GeneratorConfig

StateDict = dict[str, Tensor]

TF_LAYERS = {"Conv": "conv1", "Conv0_up": "conv0", "Conv1": "conv1", "ToRGB": "torgb"}


def get_noise_key(index: int) -> str:
    """The state dict key of the constant noise of the layer that takes `ws[:, index]`."""
    return f"synthesis.b{2 ** ((index + 5) // 2)}.conv{1 - index % 2}.noise_const"


def build_generator(state: StateDict, **options: Any) -> Generator:
    """An untrained generator with the sizes of `state`, which has our keys."""
    if "mapping.embed.weight" in state:
        raise BadCheckpoint("The generator is class-conditional, which is not supported.")
    if "synthesis.b4.const" not in state:
        raise BadCheckpoint("The generator is not a StyleGAN2.")
    resolution = max(int(match[1]) for key in state if (match := re.search(r"\.b(\d+)\.", key)))
    config = GeneratorConfig(
        resolution=resolution,
        z_dim=state["mapping.fc0.weight"].shape[1],
        w_dim=state["synthesis.b4.conv1.affine.weight"].shape[1],
        mapping_layers=sum(bool(re.fullmatch(r"mapping\.fc\d+\.bias", key)) for key in state),
        channel_base=resolution * len(state[f"synthesis.b{resolution}.conv1.bias"]),
        channel_max=len(state["synthesis.b4.const"]),
        **options,
    )
    return Generator(config)


def _flatten_module(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The tensors and plain attributes of a module and its children, by dotted name."""
    state = record["state"]
    members = state | state["_parameters"] | state["_buffers"]
    values = {prefix + name: value for name, value in members.items() if value is not None}
    for name, child in state["_modules"].items():
        values |= _flatten_module(child, f"{prefix}{name}.") if child else {}
    return values


def convert_pytorch_snapshot(snapshot: dict[str, Any]) -> Generator:
    values = _flatten_module(snapshot["G_ema"])
    state = {key: value for key, value in values.items() if isinstance(value, Tensor)}
    taps = torch.tensor([1.0, 3, 3, 1]) / 8
    for key in [key for key in state if key.endswith("resample_filter")]:
        if not torch.equal(state.pop(key), torch.outer(taps, taps)):
            raise BadCheckpoint("The generator's resampling filter is not [1, 3, 3, 1].")
    generator = build_generator(
        state,
        mapping_lr_multiplier=values["mapping.fc0.bias_gain"],
        conv_clamp=values.get("synthesis.b4.conv1.conv_clamp"),
    )
    generator.load_state_dict(state)
    return generator


def _convert_variable(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    """Converts a TensorFlow variable to our key and axis order."""
    match name.split("/"):
        case ["dlatent_avg"]:
            return "mapping.w_avg", tensor
        case ["mapping", dense, parameter] if dense.startswith("Dense"):
            return f"mapping.fc{dense.removeprefix('Dense')}.{parameter}", tensor.t()
        case ["synthesis", noise] if noise.startswith("noise"):
            return get_noise_key(int(noise.removeprefix("noise"))), tensor[0, 0]
        case ["synthesis", _, "Const", _]:
            return "synthesis.b4.const", tensor[0]
        case ["synthesis", size, layer, parameter] if layer in TF_LAYERS:
            if parameter == "weight":
                tensor = (tensor.flip(0, 1) if layer == "Conv0_up" else tensor).permute(3, 2, 0, 1)
            elif parameter.startswith("mod_"):
                tensor = tensor.t() + (parameter == "mod_bias")
            block = f"synthesis.b{size.partition('x')[0]}"
            return f"{block}.{TF_LAYERS[layer]}.{parameter.replace('mod_', 'affine.')}", tensor
    raise BadCheckpoint(f"The generator has the variable {name!r}, which StyleGAN2 does not have.")


def convert_tensorflow_snapshot(networks: tuple[dict[str, Any], ...]) -> Generator:
    ema_network = networks[-1]  # (G, D, Gs)
    scopes = {"": ema_network} | {
        f"{name}/": network for name, network in ema_network["components"].items()
    }
    variables = [
        (scope + k, v) for scope, network in scopes.items() for k, v in network["variables"]
    ]
    tensors = {k: torch.tensor(v) if isinstance(v, float) else v.tensor for k, v in variables}
    tensors.pop("lod", None)  # left over from progressive growing
    state = dict(_convert_variable(name, tensor) for name, tensor in tensors.items())
    options = ema_network["static_kwargs"]
    generator = build_generator(
        state,
        mapping_lr_multiplier=options.get("mapping_lrmul", 0.01),
        conv_clamp=options.get("conv_clamp"),
    )
    generator.load_state_dict(state)
    return generator
