"""The non-adversarial losses of a swap, and the pixel weights of its reconstruction losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.faces.age_gender import encode_age_gender
from extswap.losses.perceptual import get_face_weights
from extswap.losses.swap import compute_swap_losses
from extswap.networks.landmarks import LandmarkNetwork, LandmarkOutput
from extswap.ops.images import resize_images
from extswap_training.data import eyewear
from extswap_training.data.augment import sample_jitter
from extswap_training.data.codes import apply_affine, encode_faces, fit_ridge_regression
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.engine.pretrained import Teacher
from extswap_training.engine.trainer import Losses
from extswap_training.trainers.common.mapper import compute_regression_loss
from extswap_training.trainers.swap.batch import SwapBatch, SwapSampler
from extswap_training.trainers.swap.config import SwapConfig
from extswap_training.trainers.swap.probe import AgeGenderProbe


class SwapLoss:
    """The losses of the mapped faces. `SwapLossWeights` describes each term."""

    def __init__(
        self, config: SwapConfig, sampler: SwapSampler, teacher: Teacher, landmarks: LandmarkNetwork
    ):
        self._config, self._basis = config, sampler.encodings.basis
        self._teacher, self._landmarks = wrap_in_autocast(teacher), wrap_in_autocast(landmarks)
        codes, glasses = sampler.encodings.codes, sampler.glasses[:, None]
        self._glasses_regression = fit_ridge_regression(codes, glasses)
        size = min(sampler.faces.image_dataset.resolution, config.loss_size)
        self._probe = None
        if config.condition_on_age_gender:
            self._probe = AgeGenderProbe(landmarks, sampler.faces, size)

    def _compute_leak_loss(self, batch: SwapBatch, embeddings: Tensor) -> Tensor:
        result_similarity = (embeddings * batch.target_identities).sum(1)
        source_similarity = (batch.source_identities * batch.target_identities).sum(1).clamp_min(0)
        leak = (result_similarity - source_similarity)[batch.layout.swapped]
        return (leak + self._config.leak_margin).clamp_min(0).mean()

    def _compute_age_gender_loss(
        self, batch: SwapBatch, images: Tensor, output: LandmarkOutput
    ) -> Tensor:
        if self._probe:
            return self._probe.compute_loss(images, output.mask_logits, batch.source_age_gender)
        predictions = encode_age_gender(output.age, output.gender_logit.sigmoid())
        return F.l1_loss(predictions, batch.source_age_gender)

    def __call__(
        self, batch: SwapBatch, centered_ws: Tensor, images: Tensor, target_output: LandmarkOutput
    ) -> Losses:
        """`images` were synthesized from `centered_ws`, which is W+ minus its mean."""
        output = self._landmarks(images)
        swap_losses = compute_swap_losses(
            self._teacher,
            images,
            output,
            source_embeddings=batch.source_identities,
            target_images=batch.mapped_targets,
            target_points=target_output.points,
            target_visibility=target_output.mask_logits.sigmoid(),
            jitter=sample_jitter(images, shift=0.01, zoom=0.03, degrees=2),
        )
        expected_codes = encode_faces(
            batch.source_identities, batch.target_points, batch.mapped_targets, self._basis
        )
        glasses = apply_affine(centered_ws, self._glasses_regression)[..., 0]  # [M, num_ws]
        losses = {
            "identity": swap_losses.identity.mean(),
            "target": self._compute_leak_loss(batch, swap_losses.embeddings),
            "landmarks": swap_losses.landmarks.mean(),
            "styles": compute_regression_loss(centered_ws, expected_codes),
            "glasses": (glasses - batch.target_glasses[:, None]).square().mean(),
        }
        if self._config.loss_weights.bridge:
            contrast = eyewear.measure_bridge_contrast(images, output.points.detach())
            losses["bridge"] = F.mse_loss((3 * contrast).sigmoid(), batch.target_glasses)
        return losses | {"looks": self._compute_age_gender_loss(batch, images, output)}


def make_protected_mask(batch: SwapBatch) -> Tensor:
    """[M, 1, S, S] in 0..1: the temples, and the rims of any glasses that the target wears."""
    points, size = batch.target_points, batch.targets.shape[-1]
    rims = (1.6 * eyewear.make_rim_mask(points, size)).clamp(max=1)
    worn_rims = batch.target_glasses[:, None, None, None] * rims
    return torch.maximum(eyewear.make_temple_mask(points, size), worn_rims)


def compute_edge_loss(images: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    difference = eyewear.compute_edge_strength(targets) - eyewear.compute_edge_strength(images)
    return (mask * difference.abs()).mean()


def make_reconstruction_weights(
    batch: SwapBatch, target_output: LandmarkOutput, inner_face_weight: float
) -> Tensor:
    """[B, 1, S, S]: how closely each pixel must match the target."""
    size, swapped = batch.targets.shape[-1], batch.layout.swapped
    weights = get_face_weights(size, batch.targets.device).repeat(batch.layout.size, 1, 1, 1)
    face_mask = resize_images(target_output.mask_logits[swapped].sigmoid(), size)
    weights[swapped] = weights[swapped].lerp(face_mask.new_tensor(inner_face_weight), face_mask)
    weights[swapped] += eyewear.make_rim_mask(target_output.points[swapped], size)
    weights[batch.layout.novel] = 0
    return weights
