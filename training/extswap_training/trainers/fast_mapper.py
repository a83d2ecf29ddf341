"""`extswap-train swap --preset fast`: a regression warm start, then the swap losses.

Samples are synthesized and analyzed once. A linear map from their descriptors to their W then
estimates the W of any swap. The mapper first regresses on that estimate, and spends the rest of the
budget on the identity and landmark losses of the blended result.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from extswap.losses.swap import compute_swap_losses, make_recognition_jitter
from extswap.networks.attributes import AttributeEncoder
from extswap.ops.images import images_to_pixels, limit_image_size, pixels_to_images, resize_images
from extswap.runtime.devices import move_to_device
from extswap_training.data import codes
from extswap_training.data.augment import sample_normal
from extswap_training.engine.precision import create_grad_scaler
from extswap_training.engine.trainer import Losses, Step
from extswap_training.trainers.common.context import Preset
from extswap_training.trainers.common.frozen import FrozenNetworks
from extswap_training.trainers.common.mapper import (
    WarmStartConfig,
    WarmStartTrainer,
    compute_regression_loss,
    predict_latents,
)


@dataclass(frozen=True, kw_only=True)
class FastMapperConfig(WarmStartConfig):
    batch_size: int = 8
    """On each rank."""
    sample_count: int = 4000
    default_kimg: float = 400
    image_size: int = 128
    """The resolution of the cached samples."""
    code_dim: int = 256
    warm_start_fraction: float = 0.3
    """A fraction of the training budget."""
    warm_start_batch_multiplier: int = 6
    swap_lr_factor: float = 0.25
    """The learning rates after the warm start, relative to those during it."""
    anchor_weight: float = 0.3
    """The weight of the regression loss."""


class CachedSamples(NamedTuple):
    pixels: Tensor  # [N, S, S, 3] uint8
    points: Tensor  # [N, 79, 3]
    visibility: Tensor  # [N, 1, H, W] in 0..1
    identities: Tensor  # [N, D], by the identity encoder: the mapper's input
    embeddings: Tensor  # [N, D], by the recogniser: the identity loss's target


@torch.no_grad()
def _analyze_samples(frozen: FrozenNetworks, w: Tensor, size: int) -> tuple[Tensor, ...]:
    """The fields of `CachedSamples`, then the descriptors."""
    images = frozen.synthesize_images(w).clamp(-1, 1)
    output = frozen.landmarks(images)
    identities = embeddings = frozen.embed_faces(frozen.identity, images, output.points)
    if frozen.recogniser is not frozen.identity:
        embeddings = frozen.embed_faces(frozen.recogniser, images, output.points)
    pixels = images_to_pixels(limit_image_size(images, size))
    descriptors = codes.make_descriptors(identities, output.points, images)
    return pixels, output.points, output.mask_logits.sigmoid(), identities, embeddings, descriptors


class FastMapperTrainer(WarmStartTrainer):
    config: FastMapperConfig
    legacy_gradient_scale = 256.0

    def __init__(self, frozen: FrozenNetworks, config: FastMapperConfig):
        self.frozen, self.batch_size, self.licence = frozen, config.batch_size, frozen.licence
        self.grad_scaler = create_grad_scaler(frozen.device, frozen.dtype)
        w = frozen.sample_fixed_latents(config.sample_count)
        chunks = [
            _analyze_samples(frozen, chunk, config.image_size)
            for chunk in tqdm(w.split(config.batch_size), "sampling", disable=None)
        ]
        *columns, descriptors = map(torch.cat, zip(*chunks, strict=True))
        self.samples = CachedSamples(*columns)
        self.basis = codes.fit_code_basis(descriptors, config.code_dim)
        self.code_to_w = codes.fit_ridge_regression(codes.apply_affine(descriptors, self.basis), w)
        self.w_variance = w.var(0).mean()
        encoder = move_to_device(AttributeEncoder(Preset().attributes), frozen.device)
        super().__init__(config, encoder, frozen.create_mapper(encoder, Preset().mapper_width))

    def _is_warm_start(self, step: Step) -> bool:
        return step.budget_fraction < self.config.warm_start_fraction

    def _sample_pairs(self, count: int) -> Tensor:
        """[2, count]: source and target indices."""
        return torch.randint(len(self.samples.pixels), [2, count], device=self.frozen.device)

    def _predict_swaps(
        self, sources: Tensor, targets: Tensor, is_warm_start: bool
    ) -> tuple[Tensor, Tensor]:
        """The mapper's W+, and the linear estimate of W."""
        identities, points = self.samples.identities[sources], self.samples.points[targets]
        images = pixels_to_images(self.samples.pixels[targets])
        if is_warm_start:
            images, points = self.augment_targets(images, points, self.config.image_size)
        swap_codes = codes.encode_faces(identities, points, images, self.basis)
        self.encoder.train(is_warm_start)  # later batches are too small for batch statistics
        ws = predict_latents(self.encoder, self.mapper, identities, images, dtype=self.frozen.dtype)
        return ws, codes.apply_affine(swap_codes, self.code_to_w)

    def _compute_swap_loss(self, ws: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        images = self.frozen.synthesize_images(ws)
        target_images = pixels_to_images(self.samples.pixels[targets])
        losses = compute_swap_losses(
            self.frozen.recogniser,
            images,
            self.frozen.landmarks(images),
            source_embeddings=self.samples.embeddings[sources],
            target_images=resize_images(target_images, images.shape[-1]),
            target_points=self.samples.points[targets],
            target_visibility=self.samples.visibility[targets],
            jitter=make_recognition_jitter(sample_normal(ws, 4)),
        )
        return losses.total.mean()

    def compute_losses(self, step: Step) -> Losses:
        config, is_warm_start = self.config, self._is_warm_start(step)
        multiplier = config.warm_start_batch_multiplier if is_warm_start else 1
        self.batch_size = multiplier * config.batch_size
        sources, targets = self._sample_pairs(self.batch_size)
        ws, estimated_w = self._predict_swaps(sources, targets, is_warm_start)
        relative_error = compute_regression_loss(ws, estimated_w) / self.w_variance
        losses = {"anchor": config.anchor_weight * relative_error}
        if not is_warm_start:
            losses["likeness"] = self._compute_swap_loss(ws, sources, targets)
        return losses

    def get_lr_factor(self, step: Step) -> float:
        phase_factor = 1 if self._is_warm_start(step) else self.config.swap_lr_factor
        return phase_factor * super().get_lr_factor(step)

    def render_samples(self) -> list[Tensor]:
        """Sources, targets and raw swaps."""
        sources, targets = self._sample_pairs(8)
        ws, _ = self._predict_swaps(sources, targets, is_warm_start=False)
        inputs = [pixels_to_images(self.samples.pixels[indices]) for indices in (sources, targets)]
        return [*inputs, self.frozen.synthesize_images(ws)]

    def export_networks(self) -> dict[str, nn.Module]:
        return self.frozen.export_with(self.encoder, self.mapper)
