"""The forward pass of attribute encoder and mapper in training, and their regression warm start.

The warm start regresses W+ on the code of one face's identity with another's landmarks and colors.
It needs no pass through the generator.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.attributes import AttributeEncoder
from extswap.networks.mapper import Mapper
from extswap.ops.images import warp_images
from extswap_training.data.augment import (
    augment_lighting,
    augment_quality,
    sample_jitter,
    transform_points_to_crop,
)
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.engine.trainer import ScheduleConfig, ScheduledTrainer


def predict_latents(
    encoder: AttributeEncoder,
    mapper: Mapper,
    identities: Tensor,
    targets: Tensor,
    age_gender: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """[N, num_ws, w_dim]: w+ = Mapper(identity ++ E_attr(target)), under quality augmentation."""
    attributes = wrap_in_autocast(encoder, dtype)(augment_quality(targets))
    return mapper(identities, attributes, age_gender)


def compute_regression_loss(ws: Tensor, target_w: Tensor) -> Tensor:
    """The mean squared error of every style of [N, num_ws, w_dim] to [N, w_dim]."""
    return F.mse_loss(ws, target_w[:, None].expand_as(ws))


@dataclass(frozen=True, kw_only=True)
class WarmStartConfig(ScheduleConfig):
    encoder_optimizer: OptimizerConfig = field(default=OptimizerConfig(0.004, weight_decay=0.05))
    mapper_optimizer: OptimizerConfig = field(default=OptimizerConfig(0.0015, weight_decay=0.05))
    lighting_amount: float = 0.6


class WarmStartTrainer(ScheduledTrainer):
    """The base of the trainers that start an attribute encoder and a mapper by regression."""

    def __init__(self, config: WarmStartConfig, encoder: AttributeEncoder, mapper: Mapper):
        self.config, self.encoder, self.mapper = config, encoder, mapper
        self.modules = nn.ModuleDict({"attributes": encoder, "mapper": mapper})
        self.optimizers = [
            Optimizer(encoder.parameters(), config.encoder_optimizer),
            Optimizer(mapper.parameters(), config.mapper_optimizer),
        ]

    def augment_targets(self, images: Tensor, points: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Jittered and relit `size` px images, and their landmarks."""
        jitter = sample_jitter(images, shift=0.008, zoom=0.02, degrees=1.5)
        images = augment_lighting(warp_images(images, jitter, size), self.config.lighting_amount)
        return images, transform_points_to_crop(jitter, points)
