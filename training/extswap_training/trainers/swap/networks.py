"""Extensions of trained networks that initially preserve their function."""

from dataclasses import replace

import torch
from torch.nn import functional as F

from extswap.networks.generator import Generator
from extswap.networks.mapper import Mapper
from extswap.runtime.devices import move_to_device


@torch.no_grad()
def double_resolution(generator: Generator, mapper: Mapper) -> tuple[Generator, Mapper]:
    """Append a synthesis block whose RGB output is zero, and whose styles copy the last one."""
    new_generator = Generator(replace(generator.config, resolution=2 * generator.config.resolution))
    new_generator.load_state_dict(generator.state_dict(), strict=False)
    block = new_generator.synthesis.blocks[-1]
    block.torgb.weight.zero_()
    for layer in (block.conv0, block.conv1, block.torgb):
        layer.affine.weight.mul_(0.05)
        layer.affine.bias.add_(1 - layer.affine(new_generator.mapping.w_avg[None])[0])

    new_mapper = Mapper(replace(mapper.config, num_ws=new_generator.config.num_ws))
    state = mapper.state_dict()
    for key in ("layers.6.weight", "layers.6.bias"):
        last_style = state[key][-mapper.config.w_dim :]
        state[key] = torch.cat([state[key], last_style, last_style])
    new_mapper.load_state_dict(state)
    device = mapper.w_avg.device
    return move_to_device(new_generator, device), move_to_device(new_mapper, device)


def add_age_gender_inputs(mapper: Mapper) -> Mapper:
    """A copy of `mapper` that takes age and gender. New inputs start with zero weights."""
    new_mapper, state = Mapper(replace(mapper.config, reads_looks=True)), mapper.state_dict()
    if not mapper.config.reads_looks:
        state["layers.0.weight"] = F.pad(state["layers.0.weight"], (0, 2))
    new_mapper.load_state_dict(state)
    return move_to_device(new_mapper, mapper.w_avg.device)
