"""ExtSwap's discriminator on W+."""

from itertools import pairwise

from torch import nn


def create_latent_discriminator(num_ws: int, w_dim: int) -> nn.Module:
    """An MLP: [N, num_ws, w_dim] -> [N, 1] logits."""
    layers: list[nn.Module] = [nn.Flatten()]
    for in_features, out_features in pairwise([num_ws * w_dim, 256, 128, 64]):
        layers += [nn.Linear(in_features, out_features), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Linear(64, 1))
