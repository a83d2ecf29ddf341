"""The `generator` stage: reconstruct each face from its code, later with an adversarial loss."""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from extswap.losses.perceptual import get_face_weights
from extswap.networks.generator import Generator
from extswap.networks.styled import LEAKY_RELU_GAIN
from extswap.ops.linalg import compute_covariance_root
from extswap.runtime.devices import move_to_device
from extswap.schemas.defaults import TRUNCATION
from extswap_training.data.augment import remove_caption
from extswap_training.discriminators.losses import compute_generator_loss
from extswap_training.discriminators.patch import (
    FeaturePyramid,
    PatchDiscriminator,
    compute_feature_loss,
    compute_pixel_loss,
)
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import get_fast_dtype
from extswap_training.engine.trainer import Losses, ScheduleConfig, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.generator import recenter_w, sample_z

PROJECTION_SUFFIXES = ("affine.weight", "torgb.weight")


@dataclass(frozen=True, kw_only=True)
class GeneratorTrainerConfig(ScheduleConfig):
    batch_size: int = 12
    projection_optimizer: OptimizerConfig = field(default=OptimizerConfig(0.012, momentum=0.8))
    """For the weights of the style and RGB projections."""
    synthesis_optimizer: OptimizerConfig = field(default=OptimizerConfig(0.025, momentum=0.8))
    discriminator_optimizer: OptimizerConfig = field(
        default=OptimizerConfig(0.001, momentum=0.5, use_muon=False)
    )
    adversarial_weight: float = 0.1
    adversarial_start_fraction: float = 0.15
    """The fraction of the budget after which the discriminator is used."""
    linear_margin: float = 4.0
    """The mean of a new W, in standard deviations above the kink of the leaky ReLU."""


@torch.no_grad()
def fit_mapping_network(generator: Generator, codes: Tensor, center: Tensor) -> None:
    """Install a one-layer mapping network that samples the Gaussian of `codes` around `center`."""
    recenter_w(generator, center)
    generator.reset_mapping(layer_count=1)
    (layer,) = generator.mapping.layers
    layer.weight.copy_(compute_covariance_root(codes) / (LEAKY_RELU_GAIN * layer.weight_gain))
    layer.bias.copy_(center / (LEAKY_RELU_GAIN * layer.bias_gain))


class GeneratorTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: GeneratorTrainerConfig):
        self.config: GeneratorTrainerConfig = config
        self.batch_size, run = config.batch_size, context.run
        self.generator: Generator = context.load_network("generator", run.preset.generator)
        self.faces = context.load_faces(self.generator.config.resolution)
        self.codes = context.encode_dataset(self.faces, self.generator.config.w_dim).codes
        self.w_center = self.generator.mapping.w_avg.clone()  # a trained mapper depends on it
        recenter_w(self.generator, torch.zeros_like(self.w_center))  # centered inputs train faster
        self.features = FeaturePyramid(run.preset.feature_model, run.device)
        self.discriminator: PatchDiscriminator = move_to_device(PatchDiscriminator(), run.device)

        parameters = dict(self.generator.synthesis.named_parameters())
        projections = [p for name, p in parameters.items() if name.endswith(PROJECTION_SUFFIXES)]
        others = [p for name, p in parameters.items() if not name.endswith(PROJECTION_SUFFIXES)]
        if not context.network_sources["generator"]:
            self.w_center = config.linear_margin * self.codes.std(0)
            for parameter in projections:
                parameter.data *= 0.1  # at full scale, random styles dominate the codes at first
        self.modules = nn.ModuleDict({"generator": self.generator, "critic": self.discriminator})
        self.optimizers = [
            Optimizer(projections, config.projection_optimizer),
            Optimizer(others, config.synthesis_optimizer),
            Optimizer(self.discriminator.parameters(), config.discriminator_optimizer),
        ]

    def compute_losses(self, step: Step) -> Losses:
        indices = self.faces.sample_indices(self.batch_size)
        ws = self.generator.broadcast(self.codes[indices])
        images = self.generator.synthesis(ws, random_noise=True, dtype=get_fast_dtype(ws.device))
        targets = remove_caption(self.faces.get_images(indices))
        fake, real = self.features(images), self.features(targets)
        weights = get_face_weights(images.shape[-1], images.device)[None, None]
        losses = {
            "pixels": compute_pixel_loss(images, targets, weights),
            "features": compute_feature_loss(fake, real, weights),
        }
        if step.budget_fraction >= self.config.adversarial_start_fraction:
            adversarial_loss = compute_generator_loss(self.discriminator, fake)
            losses["adversarial"] = self.config.adversarial_weight * adversarial_loss
            losses["critic"] = self.discriminator.compute_hinge_loss(fake, real)
        return losses

    def render_samples(self) -> list[Tensor]:
        """Training faces, their reconstructions, then samples with and without truncation."""
        indices = self.faces.sample_indices(10)
        reconstructions = self.generator.synthesis(self.generator.broadcast(self.codes[indices]))
        exported = self.export_networks()["generator"]
        first_z, second_z = sample_z(self.generator, 20).chunk(2)
        samples = [exported(first_z, TRUNCATION), exported(second_z)]
        return [self.faces.get_images(indices), reconstructions, *samples]

    def export_networks(self) -> dict[str, nn.Module]:
        generator = copy.deepcopy(self.generator)
        fit_mapping_network(generator, self.codes, self.w_center)
        return {"generator": generator}
