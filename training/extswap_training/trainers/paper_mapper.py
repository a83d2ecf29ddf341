"""`extswap-train swap --preset paper`: ExtSwap's own recipe (arXiv 2310.12736).

docs/architecture.md lists where the paper had to be interpreted.
"""

import math
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as ms_ssim

from extswap.faces.geometry import CROP_SIZE
from extswap.losses.identity import compute_identity_loss
from extswap.networks.attributes import AttributeConfig, AttributeEncoder
from extswap.networks.mapper import MapperConfig
from extswap.ops.images import resize_images
from extswap.runtime.devices import move_to_device
from extswap_training.discriminators.latent import create_latent_discriminator
from extswap_training.discriminators.losses import (
    compute_discriminator_losses,
    compute_generator_loss,
)
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import create_grad_scaler, wrap_in_autocast
from extswap_training.engine.pretrained import load_timm_model
from extswap_training.engine.trainer import Losses, Step, Trainer, sum_losses
from extswap_training.trainers.common.frozen import FrozenNetworks


@dataclass(frozen=True)
class PaperLossWeights:
    adversarial: float = 1.0
    identity: float = 1.0
    landmarks: float = 1e-4
    reconstruction: float = 0.02


@dataclass(frozen=True, kw_only=True)
class PaperMapperConfig:
    batch_size: int = 4
    """On each rank."""
    sample_count: int = 70_000
    default_kimg: float = 1000
    training_fraction: float = 0.8
    """The remaining samples are for validation."""
    same_face_fraction: float = 2 / 3
    """The fraction of steps, evenly spaced, whose source is the target."""
    loss_weights: PaperLossWeights = field(default=PaperLossWeights())
    adversarial_lr: float = 6e-6
    non_adversarial_lr: float = 2e-5
    r1_gamma: float = 14.0
    encoder: AttributeConfig = field(default=AttributeConfig())
    encoder_weights: str = "efficientnetv2_rw_s.ra2_in1k"
    """The timm model that initializes the attribute encoder."""
    validation_batch_count: int = 4


def compute_squared_landmark_loss(points: Tensor, target_points: Tensor) -> Tensor:
    """The squared L2 distance of the 68 points, in pixels of a 256 px face."""
    return (CROP_SIZE * (points - target_points)[:, :68, :2]).square().sum((1, 2)).mean()


def compute_reconstruction_loss(images: Tensor, targets: Tensor, alpha: float = 0.84) -> Tensor:
    """alpha (1 - MS-SSIM) + (1 - alpha) L1, on 0..1, at the 256 px that five scales need."""
    images, targets = (resize_images(x, CROP_SIZE) / 2 + 0.5 for x in (images, targets))
    similarity = ms_ssim(images, targets, data_range=1.0)
    return alpha * (1 - similarity) + (1 - alpha) * F.l1_loss(images, targets)


class SwapOutput(NamedTuple):
    ws: Tensor
    losses: Losses  # the non-adversarial ones
    image_rows: list[Tensor]  # sources, targets and results


def _create_adam(modules: list[nn.Module], lr: float) -> Optimizer:
    config = OptimizerConfig(lr, beta2=0.999, use_muon=False)
    return Optimizer(nn.ModuleList(modules).parameters(), config)


class PaperMapperTrainer(Trainer):
    config: PaperMapperConfig
    grad_scaler: torch.amp.GradScaler

    def __init__(self, frozen: FrozenNetworks, config: PaperMapperConfig):
        self.frozen, self.config = frozen, config
        self.batch_size, self.licence = config.batch_size, frozen.licence
        self.grad_scaler = create_grad_scaler(frozen.device, frozen.dtype)
        latents = frozen.sample_fixed_latents(config.sample_count)
        training_count = round(config.training_fraction * config.sample_count)
        self.training_latents, self.validation_latents = latents.tensor_split([training_count])

        encoder = AttributeEncoder(config.encoder)
        pretrained = load_timm_model(config.encoder_weights, num_classes=0)
        encoder.backbone.load_state_dict(pretrained.state_dict())
        self.encoder = move_to_device(encoder, frozen.device)
        self.mapper = frozen.create_mapper(encoder, MapperConfig().width)
        sizes = frozen.generator.config
        discriminator = create_latent_discriminator(sizes.num_ws, sizes.w_dim)
        self.discriminator = discriminator.to(frozen.device)
        self.modules = nn.ModuleDict(
            {"attributes": encoder, "mapper": self.mapper, "discriminator": discriminator}
        )
        self.optimizers = [
            _create_adam([discriminator], config.adversarial_lr),
            _create_adam([encoder, self.mapper], config.adversarial_lr),
            _create_adam([encoder, self.mapper], config.non_adversarial_lr),
        ]

    def _sample_latents(self, latents: Tensor) -> Tensor:
        return latents[torch.randint(len(latents), [self.batch_size])]

    @torch.no_grad()
    def _sample_faces(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Images and their landmarks."""
        images = self.frozen.synthesize_images(self._sample_latents(latents)).clamp(-1, 1)
        return images, self.frozen.landmarks(images).points

    def _swap_faces(self, latents: Tensor, is_same_face: bool = False) -> SwapOutput:
        frozen = self.frozen
        targets, target_points = self._sample_faces(latents)
        sources, source_points = targets, target_points
        if not is_same_face:
            sources, source_points = self._sample_faces(latents)
        attributes = wrap_in_autocast(self.encoder, frozen.dtype)(targets)
        ws = self.mapper(frozen.embed_faces(frozen.identity, sources, source_points), attributes)
        images = frozen.synthesize_images(ws)
        points = frozen.landmarks(images).points
        embeddings = frozen.embed_faces(frozen.recogniser, images, points)
        source_embeddings = frozen.embed_faces(frozen.recogniser, sources, source_points)
        losses = {
            "identity": compute_identity_loss(embeddings, source_embeddings).mean(),
            "landmarks": compute_squared_landmark_loss(points, target_points),
        }
        if is_same_face:
            losses["reconstruction"] = compute_reconstruction_loss(images, targets)
        return SwapOutput(ws, losses, [sources, targets, images])

    def _step_discriminator(self, ws: Tensor) -> Losses:
        reals = self.frozen.generator.broadcast(self._sample_latents(self.training_latents))
        gamma = self.config.r1_gamma
        loss, penalty = compute_discriminator_losses(self.discriminator, ws, reals, gamma)
        (loss + penalty).backward()
        self.optimizers[0].step()
        return {"discriminator": loss, "r1": penalty}

    def _step_mapper(self, *loss_groups: Losses) -> None:
        """Step one optimizer for each group. All gradients are taken before the first step."""
        parameters, weights = self.optimizers[1].parameters, asdict(self.config.loss_weights)
        totals = [self.grad_scaler.scale(sum_losses(losses, weights)) for losses in loss_groups]
        gradient_lists = [torch.autograd.grad(x, parameters, retain_graph=True) for x in totals]
        for optimizer, gradients in zip(self.optimizers[1:], gradient_lists, strict=True):
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = torch.empty_like(parameter).copy_(gradient)  # the same strides
            optimizer.step(grad_scaler=self.grad_scaler)
        self.grad_scaler.update()

    def train_step(self, step: Step) -> Losses:
        fraction = self.config.same_face_fraction
        is_same_face = math.ceil((step.index + 1) * fraction) > math.ceil(step.index * fraction)
        ws, swap_losses, _ = self._swap_faces(self.training_latents, is_same_face)
        discriminator_losses = self._step_discriminator(ws)
        adversarial_losses = {"adversarial": compute_generator_loss(self.discriminator, ws)}
        self._step_mapper(adversarial_losses, swap_losses)
        losses = swap_losses | discriminator_losses | adversarial_losses
        return {name: loss.detach() for name, loss in losses.items()}

    def compute_metrics(self) -> dict[str, float]:
        count = self.config.validation_batch_count
        batches = [self._swap_faces(self.validation_latents).losses for _ in range(count)]
        return {f"validation {name}": fmean(x[name].item() for x in batches) for name in batches[0]}

    def render_samples(self) -> list[Tensor]:
        return self._swap_faces(self.validation_latents).image_rows

    def export_networks(self) -> dict[str, nn.Module]:
        return self.frozen.export_with(self.encoder, self.mapper)
