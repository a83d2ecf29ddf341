"""The `curate` stage: train the mapping network through the frozen synthesis network.

Samples must match the training set in the mean and variance of DINOv2 features. (A discriminator
on these features drives every background towards foliage.) The truncation residual learns to remove
background artifacts from truncated samples without changing the face.
"""

import copy
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.generator import Generator
from extswap.ops.images import blur_images, get_ellipse_radius, resize_images
from extswap_training.data.augment import remove_caption, sample_jitter
from extswap_training.data.faces import FaceDataset
from extswap_training.discriminators.tokens import TokenExtractor
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import get_fast_dtype
from extswap_training.engine.trainer import Losses, ScheduleConfig, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.generator import render_comparison, sample_z


@dataclass(frozen=True)
class CurateLossWeights:
    """The field names are log keys."""

    moments: float = 3.0
    """Moment matching of untruncated samples."""
    anchor: float = 3.0
    """The distance of each seed from its initial W."""
    truncated: float = 1.0
    """Moment matching of truncated samples. Without it the residual dulls hair and colors."""
    clutter: float = 15.0
    """High-frequency energy around the head."""
    face: float = 1.0
    """The residual's high-frequency effect on the head."""
    colour: float = 1.6
    """The residual's low-frequency effect on the image."""
    detour: float = 0.2
    """The residual's squared magnitude."""


@dataclass(frozen=True, kw_only=True)
class CurateTrainerConfig(ScheduleConfig):
    batch_size: int = 4
    decay_fraction: float = 0.7
    loss_weights: CurateLossWeights = field(default=CurateLossWeights())
    mapping_lr: float = 0.001
    """The effective rate, after the generator's `mapping_lr_multiplier`."""
    residual_optimizer: OptimizerConfig = field(default=OptimizerConfig(0.008, use_muon=False))
    residual_width: int = 128
    """For a generator that has no truncation residual yet."""
    truncation: float = 0.7
    loss_size: int = 128
    """The image size of the residual's pixel losses."""
    anchor_batch_size: int = 256
    """Larger than `batch_size`, because the anchor loss synthesizes no image."""
    reference_count: int = 2000
    token_region: tuple[float, float, float] = (0.03, 0.03, 0.94)


def _compute_detail_energy(images: Tensor, inside_head: bool) -> Tensor:
    """[N]: the mean high-pass magnitude well inside the head's ellipse, or outside it."""
    detail = images - blur_images(images, sigma=0.03)
    magnitude = (detail.square().mean(1) + 1e-5).sqrt()
    radius = get_ellipse_radius(images.shape[-1], images.device, center_y=0.55, radii=(0.36, 0.55))
    weights = (10 * (0.85 - radius if inside_head else radius - 1)).sigmoid()
    return (magnitude * weights).sum((1, 2)) / weights.sum()


def measure_background_clutter(images: Tensor) -> Tensor:
    return _compute_detail_energy(images, inside_head=False)


class MomentMatchingLoss(nn.Module):
    """The distance of features from a reference's mean and variance, over recent batches."""

    gap: Tensor  # the moving average of the standardized errors of both moments

    def __init__(self, reference: Tensor, update_rate: float = 0.05):
        super().__init__()
        self.std, self.mean = torch.std_mean(reference, 0)
        self.update_rate = update_rate
        self.register_buffer("gap", reference.new_zeros(2 * reference.shape[1]))

    def forward(self, features: Tensor) -> Tensor:
        """The mean square of `gap`, with this batch's estimate of its gradient."""
        z_scores = (features - self.mean) / self.std
        batch_gap = torch.cat([z_scores, (z_scores.square() - 1) / 2], 1).mean(0)
        previous_gap = self.gap.clone()  # a batch's own gap would pull each face towards the mean
        self.gap.lerp_(batch_gap.detach(), self.update_rate)
        return (previous_gap * (previous_gap + 2 * (batch_gap - batch_gap.detach()))).mean()


class CurateTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: CurateTrainerConfig):
        self.config: CurateTrainerConfig = config
        self.batch_size, self.loss_weights = config.batch_size, asdict(config.loss_weights)
        self.initial_generator: Generator = context.load_network("generator").requires_grad_(False)
        self.generator = copy.deepcopy(self.initial_generator)
        if self.generator.mapping.detour is None:
            self.generator.reset_truncation_residual(config.residual_width)
        mapping = self.generator.mapping.requires_grad_(True)
        self.residual = mapping.get_submodule("detour")

        run = context.run
        self.tokens = TokenExtractor(run.preset.token_model, run.device, config.token_region)
        faces = context.load_full_size_faces(self.generator.config.resolution)
        reference = self._extract_reference_features(faces)
        self.moment_loss = MomentMatchingLoss(reference)
        self.truncated_loss = MomentMatchingLoss(reference)
        self.modules = nn.ModuleDict(
            {"mapping": mapping, "moments": self.moment_loss, "truncated": self.truncated_loss}
        )
        mapping_lr = config.mapping_lr / self.generator.config.mapping_lr_multiplier
        self.optimizers = [
            Optimizer(nn.ModuleList(mapping.layers).parameters(), OptimizerConfig(mapping_lr)),
            Optimizer(self.residual.parameters(), config.residual_optimizer),
        ]

    def _extract_features(self, images: Tensor) -> Tensor:
        token_maps = self.tokens(images, sample_jitter(images, shift=0.01, zoom=0.02, degrees=1))
        return torch.cat([x.float().mean((2, 3)) for x in token_maps], 1)

    @torch.no_grad()
    def _extract_reference_features(self, faces: FaceDataset) -> Tensor:
        count = min(len(faces), self.config.reference_count)
        indices = torch.linspace(0, len(faces) - 1, count, device=faces.device).long()
        batches = (remove_caption(faces.get_images(chunk)) for chunk in indices.split(16))
        return torch.cat([self._extract_features(images) for images in batches])

    def _synthesize_images(self, w: Tensor) -> Tensor:
        return self.generator.synthesis(self.generator.broadcast(w), dtype=get_fast_dtype(w.device))

    def _compute_residual_losses(self, w: Tensor) -> Losses:
        config, w_avg = self.config, self.generator.mapping.w_avg
        truncated_w = w_avg.lerp(w, config.truncation)
        residual = self.residual(w - w_avg, config.truncation)
        baseline = resize_images(self._synthesize_images(truncated_w), config.loss_size)
        full_size_images = self._synthesize_images(truncated_w + residual)
        images = resize_images(full_size_images, config.loss_size)
        return {
            "truncated": self.truncated_loss(self._extract_features(full_size_images)),
            "clutter": measure_background_clutter(images).square().mean(),
            "face": _compute_detail_energy(images - baseline, inside_head=True).mean(),
            "colour": blur_images(images - baseline, sigma=0.1).square().mean(),
            "detour": residual.square().mean(),
        }

    def compute_losses(self, step: Step) -> Losses:
        z = sample_z(self.generator, self.config.anchor_batch_size)
        w = self.generator.mapping(z)
        batch_w = w[: self.batch_size]
        return {
            "moments": self.moment_loss(self._extract_features(self._synthesize_images(batch_w))),
            "anchor": F.mse_loss(w, self.initial_generator.mapping(z)),
            **self._compute_residual_losses(batch_w.detach()),
        }

    def render_samples(self) -> list[Tensor]:
        return render_comparison(self.initial_generator, self.generator)

    def export_networks(self) -> dict[str, nn.Module]:
        return {"generator": self.generator}
