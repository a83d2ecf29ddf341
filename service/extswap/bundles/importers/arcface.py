"""Converts ArcFace weights: pixel2style2pixel's IR-SE, and InsightFace's iresnet."""

import re
from collections import Counter
from typing import Literal

from torch import Tensor

from extswap.bundles.importers.keys import rename_keys
from extswap.networks.recogniser import Recogniser, RecogniserConfig

IR_SE_KEY_REPLACEMENTS = {
    "input_layer.": "stem.",
    "body.": "units.",
    "res_layer": "residual",
    "shortcut_layer": "shortcut",
    "output_layer.3": "head.2",
    "output_layer.4": "head.3",
    "output_layer": "head",
}
IRESNET_STEM_AND_HEAD_LAYERS = {
    "conv1": "stem.0",
    "bn1": "stem.1",
    "prelu": "stem.2",
    "bn2": "head.0",
    "fc": "head.2",
    "features": "head.3",
}
IRESNET_UNIT_LAYERS = ["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"]


def _build_recogniser(state: dict[str, Tensor], variant: Literal["ir_se", "iresnet"]) -> Recogniser:
    unit_widths = [len(value) for key, value in state.items() if key.endswith("residual.1.weight")]
    widths, depths = zip(*sorted(Counter(unit_widths).items()), strict=True)
    network = Recogniser(RecogniserConfig(variant, widths, depths, len(state["head.2.weight"])))
    # Some checkpoints have no affine parameters in their last batch norm.
    network.load_state_dict(dict(network.head[3].named_parameters("head.3")) | state)
    return network


def convert_ir_se(weights: dict[str, Tensor]) -> Recogniser:
    return _build_recogniser(rename_keys(weights, IR_SE_KEY_REPLACEMENTS), "ir_se")


def convert_iresnet(weights: dict[str, Tensor]) -> Recogniser:
    pattern = re.compile(r"layer(\d)\.(\d+)\.(\w+)(.*)")
    units = sorted({(int(m[1]), int(m[2])) for m in map(pattern.match, weights) if m})

    def convert_key(key: str) -> str:
        if not (unit_match := pattern.match(key)):
            layer, _, suffix = key.partition(".")
            return f"{IRESNET_STEM_AND_HEAD_LAYERS[layer]}.{suffix}"
        stage, unit, layer, suffix = unit_match.groups()
        branch = (
            "shortcut" if layer == "downsample" else f"residual.{IRESNET_UNIT_LAYERS.index(layer)}"
        )
        return f"units.{units.index((int(stage), int(unit)))}.{branch}{suffix}"

    return _build_recogniser({convert_key(key): value for key, value in weights.items()}, "iresnet")
