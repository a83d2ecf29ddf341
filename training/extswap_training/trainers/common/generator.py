"""Operations on a generator under training."""

import torch
from torch import Tensor, nn

from extswap.networks.generator import Generator
from extswap.networks.styled import EqualizedLinear
from extswap.schemas.defaults import TRUNCATION


@torch.no_grad()
def recenter_w(generator: Generator, center: Tensor) -> None:
    """Translate W so that its mean is `center`, and offset the style biases to keep the images."""
    for layer in generator.synthesis.modules():
        if isinstance(layer, EqualizedLinear):
            layer.bias.sub_(layer.weight_gain * layer.weight @ (center - generator.mapping.w_avg))
    generator.mapping.w_avg.copy_(center)


def sample_z(generator: Generator, count: int) -> Tensor:
    return torch.randn(count, generator.config.z_dim, device=generator.mapping.w_avg.device)


def render_comparison(initial: Generator, trained: nn.Module) -> list[Tensor]:
    """Rows of the same seeds from both generators, with truncation and then without."""
    z = sample_z(initial, 10)
    return [
        generator(z, truncation)
        for truncation in (TRUNCATION, 1)
        for generator in (initial, trained)
    ]
