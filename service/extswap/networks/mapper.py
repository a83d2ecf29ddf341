"""The ExtSwap mapper, from an identity embedding and attribute features to W+."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from extswap.networks.config import OMITTED_AT_DEFAULT

AGE_GENDER_GAIN = 16.0  # scales the 2 age/gender inputs so the embedding inputs do not dominate


@dataclass(frozen=True)
class MapperConfig:
    """The defaults match the paper's encoders and the 1024 px generator."""

    identity_dim: int = 512
    attribute_dim: int = 1792
    width: int = 2048
    num_ws: int = 18
    w_dim: int = 512
    reads_looks: bool = field(default=False, metadata=OMITTED_AT_DEFAULT)
    """Whether the source's age and gender are inputs. Identity embeddings largely discard them."""


class Mapper(nn.Module):
    """A 4-layer MLP that predicts a separate style for each layer of the generator."""

    w_avg: Tensor

    def __init__(self, config: MapperConfig):
        super().__init__()
        self.config = config
        in_features = config.identity_dim + config.attribute_dim + 2 * config.reads_looks
        self.layers = nn.Sequential(
            nn.Linear(in_features, config.width),
            nn.LeakyReLU(0.2),
            nn.Linear(config.width, config.width),
            nn.LeakyReLU(0.2),
            nn.Linear(config.width, config.width),
            nn.LeakyReLU(0.2),
            nn.Linear(config.width, config.num_ws * config.w_dim),
        )
        self.register_buffer("w_avg", torch.zeros(config.w_dim))

    def forward(
        self, identity: Tensor, attributes: Tensor, age_gender: Tensor | None = None
    ) -> Tensor:
        """[N, identity_dim] of unit length, [N, attribute_dim] and [N, 2] -> [N, num_ws, w_dim].

        `age_gender` defaults to zeros, which encode the average age and gender.
        """
        inputs = [identity * math.sqrt(self.config.identity_dim), attributes]
        if self.config.reads_looks:
            if age_gender is None:
                age_gender = torch.zeros_like(identity[:, :2])
            inputs.append(AGE_GENDER_GAIN * age_gender)
        return self.w_avg + self.layers(torch.cat(inputs, 1)).unflatten(1, (self.config.num_ws, -1))
