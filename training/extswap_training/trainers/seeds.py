"""The `seeds` stage: a deeper mapping network, trained as a GAN on the training faces' codes.

Codes are far from Gaussian: glasses are present or absent, and pose affects both landmarks and
thumbnail. The discriminator sees only W, so the synthesis network is neither run nor changed.
"""

import copy
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.generator import Generator, MappingNetwork
from extswap.networks.styled import LEAKY_RELU_GAIN, LEAKY_RELU_SLOPE
from extswap.ops.images import warp_images
from extswap.ops.linalg import compute_covariance_root
from extswap_training.data.faces import FaceDataset, compute_inverse_frequencies
from extswap_training.discriminators.losses import (
    compute_fake_loss,
    compute_generator_loss,
    compute_r1_penalty,
    compute_real_loss,
)
from extswap_training.engine.ema import update_ema
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import autocast
from extswap_training.engine.trainer import Losses, ScheduleConfig, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.generator import render_comparison

CHEEK_TRANSFORM = [[0.4, 0, 0.3], [0, 0.1, 0.54], [0, 0, 1]]


@dataclass(frozen=True, kw_only=True)
class SeedsTrainerConfig(ScheduleConfig):
    batch_size: int = 256
    decay_fraction: float = 0.5
    mapping_optimizer: OptimizerConfig = field(
        default=OptimizerConfig(0.0006, momentum=0.5, use_muon=False)
    )
    discriminator_optimizer: OptimizerConfig = field(
        default=OptimizerConfig(0.0018, momentum=0.5, use_muon=False)
    )
    layer_count: int = 4
    linear_margin: float = 2.5
    """Standard deviations from the leaky ReLU's kink, for the units that initially pass z on."""
    instance_noise: float = 0.15
    """The Gaussian component of each real code, which prevents memorization."""
    r1_gamma: float = 10.0
    anchor_weight: float = 0.1
    """Keeps each seed near its initial W."""
    ema_decay: float = 0.995
    balance_exponent: float = 0.4
    """0 samples ages and skin tones as often as the training set has them, and 1 uniformly."""


def _compute_sampling_weights(faces: FaceDataset, exponent: float) -> Tensor:
    """[len(faces)]: larger for rare decades of age and rare lightness of the cheeks."""
    transform = faces.points.new_tensor([CHEEK_TRANSFORM])
    cheeks = (
        warp_images(faces.get_images(indices), transform.expand(len(indices), 3, 3), 8)
        for indices in faces.split_indices()
    )
    lightness = torch.cat([x.mean((1, 2, 3)) for x in cheeks]) / 2 + 0.5
    age_weights = compute_inverse_frequencies(faces.age.clamp(15, 65) / 10)
    return (age_weights * compute_inverse_frequencies(10 * lightness.clamp(0.3, 0.65))) ** exponent


class CenteredMapping(nn.Module):
    """A mapping network with centered activations, which trains far better than StyleGAN2's.

    It is initialized to the linear map `covariance_root`.
    """

    shift: Tensor

    def __init__(self, covariance_root: Tensor, layer_count: int, linear_margin: float):
        super().__init__()
        w_dim = len(covariance_root)
        widths = [w_dim, *[2 * w_dim] * (layer_count - 1), w_dim]
        self.layers = [nn.Linear(*sizes) for sizes in pairwise(widths)]
        self.add_module("held", nn.ModuleList(self.layers))  # the name is a checkpoint key
        self.register_buffer("shift", F.pad(torch.full([w_dim], linear_margin), (0, w_dim)))
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            nn.init.zeros_(layer.bias)
            linear_map = covariance_root.cpu() if layer is self.layers[-1] else torch.eye(w_dim)
            layer.weight.data[:w_dim] = F.pad(linear_map, (0, layer.in_features - w_dim))

    def forward(self, z: Tensor) -> Tensor:
        x = z * z.square().mean(1, keepdim=True).rsqrt()
        for layer in self.layers[:-1]:
            x = F.leaky_relu(layer(x) + self.shift, LEAKY_RELU_SLOPE) - self.shift
        return self.layers[-1](x)

    @torch.no_grad()
    def export_weights(self, mapping: MappingNetwork) -> None:
        """Make `mapping` compute this function plus `w_avg`, wherever that sum is positive."""
        for layer, exported in zip(self.layers, mapping.layers, strict=True):
            weight, bias = layer.weight.data, layer.bias.data
            if layer is not self.layers[0]:  # the exported input is LEAKY_RELU_GAIN * (x + shift)
                weight, bias = weight / LEAKY_RELU_GAIN, bias - weight @ self.shift
            if layer is self.layers[-1]:
                weight, bias = weight / LEAKY_RELU_GAIN, (bias + mapping.w_avg) / LEAKY_RELU_GAIN
            else:
                bias = bias + self.shift
            exported.weight.copy_(weight / exported.weight_gain)
            exported.bias.copy_(bias / exported.bias_gain)


class SeedsTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: SeedsTrainerConfig):
        self.config: SeedsTrainerConfig = config
        self.batch_size, device = config.batch_size, context.run.device
        self.generator: Generator = context.load_network("generator").requires_grad_(False)
        faces = context.load_full_size_faces(self.generator.config.resolution)
        w_dim = self.generator.config.w_dim
        self.codes = context.encode_dataset(faces, w_dim).codes
        self.sampling_weights = _compute_sampling_weights(faces, config.balance_exponent)
        self.covariance_root = compute_covariance_root(self.codes)
        mapping = CenteredMapping(self.covariance_root, config.layer_count, config.linear_margin)
        self.mapping = mapping.to(device)
        self.mapping_ema = copy.deepcopy(self.mapping).requires_grad_(False)
        self.discriminator = nn.Sequential(
            nn.Linear(w_dim, 2 * w_dim),
            nn.LeakyReLU(LEAKY_RELU_SLOPE),
            nn.Linear(2 * w_dim, 2 * w_dim),
            nn.LeakyReLU(LEAKY_RELU_SLOPE),
            nn.Linear(2 * w_dim, 1),
        ).to(device)
        self.modules = nn.ModuleDict(
            {"transport": mapping, "average": self.mapping_ema, "discriminator": self.discriminator}
        )
        self.optimizers = [
            Optimizer(self.mapping.parameters(), config.mapping_optimizer),
            Optimizer(self.discriminator.parameters(), config.discriminator_optimizer),
        ]

    def compute_losses(self, step: Step) -> Losses:
        config, noise_scale = self.config, self.config.instance_noise
        indices = torch.multinomial(self.sampling_weights, self.batch_size, replacement=True)
        codes = self.codes[indices]
        z, noise = torch.randn_like(codes), torch.randn_like(codes) @ self.covariance_root
        reals = ((1 - noise_scale**2) ** 0.5 * codes + noise_scale * noise).requires_grad_()
        with autocast(codes.device):
            fakes = self.mapping(z).float()
            real_logits = self.discriminator(reals).float()
            fake_logits = self.discriminator(fakes.detach()).float()
            adversarial_loss = compute_generator_loss(self.discriminator, fakes)
        initial_codes = self.generator.mapping(z) - self.generator.mapping.w_avg
        return {
            "discriminator": compute_real_loss(real_logits) + compute_fake_loss(fake_logits),
            "r1": compute_r1_penalty(real_logits, reals, config.r1_gamma),
            "adversarial": adversarial_loss,
            "anchor": config.anchor_weight * F.mse_loss(fakes, initial_codes),
        }

    def train_step(self, step: Step) -> Losses:
        losses = super().train_step(step)
        update_ema(self.mapping_ema, self.mapping, self.config.ema_decay)
        return losses

    def render_samples(self) -> list[Tensor]:
        return render_comparison(self.generator, self.export_networks()["generator"])

    def export_networks(self) -> dict[str, nn.Module]:
        generator = copy.deepcopy(self.generator)
        generator.reset_mapping(
            layer_count=self.config.layer_count, width=2 * generator.config.w_dim
        )
        self.mapping_ema.export_weights(generator.mapping)
        return {"generator": generator}
