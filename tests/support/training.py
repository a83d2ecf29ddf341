"""Constants and helpers of the training tests."""

import hashlib
import json
from pathlib import Path

import torch

from extswap.networks.generator import GeneratorConfig
from extswap.networks.landmarks import LandmarkConfig
from extswap_training.trainers.common.context import Preset

CPU = torch.device("cpu")
ONE_STEP_MINUTES = 1e-6
TINY_PRESET = Preset(
    generator=GeneratorConfig(32, 32, 32, mapping_layers=1, channel_base=1024, channel_max=32),
    landmarks=LandmarkConfig(),  # without the confidence head, as in the released checkpoints
    mapper_width=32,
)
# Recorded with release 0.5.1. A change to an entry breaks the resumption of format 1 checkpoints.
RELEASED_LAYOUTS = json.loads((Path(__file__).parent / "checkpoint_layouts.json").read_text())


def _summarize_tensors(named_tensors):
    """The count, the first name, and a hash of all names and shapes in their order."""
    entries = [(name, list(tensor.shape)) for name, tensor in named_tensors]
    digest = hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:12]
    return f"{len(entries)} from {entries[0][0]}: {digest}"


def get_checkpoint_layout(trainer):
    names = {parameter: name for name, parameter in trainer.modules.named_parameters()}
    return {
        "modules": {
            key: _summarize_tensors(sorted(module.state_dict().items()))
            for key, module in trainer.modules.items()
        },
        "optimizers": [
            f"{_summarize_tensors((names[p], p) for p in optimizer.parameters)}, split "
            f"{[len(state['param_groups'][0]['params']) for state in optimizer.state_dict()]}"
            for optimizer in trainer.optimizers
        ],
    }
