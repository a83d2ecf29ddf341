"""Converts the published Face Transformers, P12S8 and P8S8."""

import math

import torch
from torch import Tensor

from extswap.bundles.importers.keys import rename_keys
from extswap.networks.identity import INPUT_SIZE, IdentityConfig, IdentityEncoder

HEAD_WIDTH = 64
KEY_REPLACEMENTS = {
    "transformer.layers": "blocks",
    "0.fn.norm": "norm",
    "0.fn.fn.to_qkv": "qkv",
    "0.fn.fn.to_out.0": "out",
    "1.fn.norm": "mlp.0",
    "1.fn.fn.net.0": "mlp.1",
    "1.fn.fn.net.3": "mlp.3",
    "mlp_head.0": "norm",
    "patch_to_embedding": "embed",
    "pos_embedding": "position",
    "cls_token": "class_tokens",
}


@torch.no_grad()
def convert_weights(weights: dict[str, Tensor]) -> IdentityEncoder:
    weights = {key: value for key, value in weights.items() if not key.startswith("loss.")}
    state = rename_keys(weights, KEY_REPLACEMENTS)
    kernel = state["embed.weight"]
    width, patch = len(kernel), math.isqrt(kernel.shape[1] // 3)
    config = IdentityConfig(
        width=width,
        depth=sum(key.endswith("qkv.weight") for key in state),
        heads=width // HEAD_WIDTH,
        mlp_width=len(state["blocks.0.mlp.1.weight"]),
        embedding_dim=width,
        patch=patch,
        stride=INPUT_SIZE // math.isqrt(state["position"].shape[1] - 1),
    )
    if patch == config.stride:  # P8S8 flattens patches channels-last, P12S8 channels-first
        kernel = kernel.unflatten(1, (patch, patch, 3)).permute(0, 3, 1, 2)
    encoder = IdentityEncoder(config)
    encoder.load_state_dict(state | {"embed.weight": kernel.reshape(width, 3, patch, patch)})

    # The published models take 0..255 and pad with zeros. The offset for inputs in -1..1 differs
    # at the border, so it is added to the position embedding instead of the bias.
    encoder.embed.weight.mul_(127.5)
    offsets = encoder.embed(torch.ones(1, 3, INPUT_SIZE, INPUT_SIZE)).flatten(2).mT
    encoder.position[:, 1:] += offsets - state["embed.bias"]
    return encoder
