"""The non-adversarial losses of the fusion network. `FusionLossWeights` describes each term."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.faces.color import BLACK_OFFSET
from extswap.faces.embedding import crop_for_recognition, mix_embeddings
from extswap.faces.geometry import CROP_SIZE, EYES, INNER_LIPS, IRISES, MOUTH_CORNERS
from extswap.losses.identity import compute_identity_loss
from extswap.networks.fusion import FusionOutput
from extswap.ops.images import blur_images
from extswap_training.data.augment import sample_bernoulli, sample_jitter, sample_uniform
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.engine.trainer import Losses
from extswap_training.trainers.fusion.batch import FusionBatch, RegionMasks


def _sample_recognition_crops(images: Tensor, points: Tensor) -> Tensor:
    """Random geometry, blur, noise and flips keep a texture from satisfying the identity loss."""
    crops = crop_for_recognition(images, points, sample_jitter(images, 0.012, 0.03, 2.5))
    crops = torch.lerp(crops, blur_images(crops, 0.012), sample_uniform(crops, 1, 1, 1))
    crops = crops + 0.04 * sample_uniform(crops, 1, 1, 1) * torch.randn_like(crops)
    crops = torch.lerp(crops, crops.flip(3), sample_bernoulli(crops, 0.5))
    return crops.contiguous(memory_format=torch.channels_last)


def compute_identity_losses(
    images: Tensor, batch: FusionBatch, recognisers: tuple[nn.Module, nn.Module]
) -> Losses:
    distances, leaks = [], []
    for network, target, source in zip(recognisers, batch.target, batch.goal, strict=True):
        goal = mix_embeddings(target, source, batch.strength)
        embeddings = wrap_in_autocast(network)(_sample_recognition_crops(images, batch.points))
        distances.append(compute_identity_loss(embeddings, goal).mean())
        leak = (embeddings * target).sum(1) - (goal * target).sum(1).clamp_min(0)
        leaks.append(leak.clamp_min(0))
    losses = dict(zip(("identity", "encoder_identity"), distances, strict=True))
    return losses | {"target": torch.cat(leaks).mean()}


def _measure_expression(points: Tensor) -> Tensor:
    """[N, K, 2] in px: eyelid gaps, iris offsets, lip gaps, and the lift of the mouth's corners."""
    points, lips = CROP_SIZE * points[..., :2], INNER_LIPS
    vectors = [points[:, lips[1:4]] - points[:, lips[:4:-1]]]
    for eye, iris in zip(EYES, IRISES, strict=True):
        vectors.append((points[:, eye[1:3]] - points[:, eye[:3:-1]]) / 2)
        vectors.append(2 * points[:, [iris]] - points[:, eye[::3]].sum(1, keepdim=True))
    smile = (points[:, MOUTH_CORNERS] - points[:, lips[2::4]]).mean(1, keepdim=True)
    return torch.cat([*vectors, smile], 1)


def compute_expression_loss(points: Tensor, target_points: Tensor) -> Tensor:
    return (_measure_expression(points) - _measure_expression(target_points)).abs().mean()


def _compute_masked_l1(error: Tensor, mask: Tensor) -> Tensor:
    return (error.abs() * mask).sum() / (3 * mask.sum() + 1)


def _compute_correlation_loss(images: Tensor, targets: Tensor, masks: Tensor) -> Tensor:
    """1 minus the normalized correlation of the gray images, within [N, K, S, S] `masks`."""

    def get_mean(x: Tensor) -> Tensor:
        return (x * masks).sum((2, 3), keepdim=True) / (masks.sum((2, 3), keepdim=True) + 1e-3)

    x, y = (gray - get_mean(gray) for gray in (images.mean(1, True), targets.mean(1, True)))
    variances = (get_mean(x * x) + 1e-4) * (get_mean(y * y) + 1e-4)
    return 1 - ((get_mean(x * y) + 1e-4) * variances.rsqrt()).mean()


def _compute_chroma_loss(images: Tensor, targets: Tensor) -> Tensor:
    """The squared distance from the targets' colors, scaled to the brightness of `images`."""
    images, targets = (F.avg_pool2d(x, 2) + BLACK_OFFSET for x in (images, targets))
    gain = images.mean(1, keepdim=True) / targets.mean(1, keepdim=True)
    error = images - gain.clamp(max=2) * targets
    return (error - error.mean(1, keepdim=True)).square().mean()


def compute_preservation_losses(
    output: FusionOutput, aligned_target: Tensor, masks: RegionMasks, strength: Tensor
) -> Losses:
    """What must stay as in the target. `masks` are aligned windows, like `aligned_target`."""
    error = output.images - aligned_target
    detail_error = error - blur_images(error, 0.03)
    return {
        "lighting": blur_images(error, 0.05).abs().mean(),
        "background": _compute_masked_l1(error, 1 - masks.editable),
        "occluders": _compute_masked_l1(error, masks.occluders * masks.inner),
        "teeth": _compute_masked_l1(error, masks.teeth),
        "eyes": _compute_masked_l1(error, masks.eyes),
        "correlation": _compute_correlation_loss(output.images, aligned_target, masks.boxes),
        "glasses": _compute_masked_l1(detail_error, masks.rims),
        "periphery": _compute_masked_l1(detail_error, masks.editable * (1 - masks.inner)),
        "blotches": (error.square() * (1 - masks.inner)).mean(),
        "chroma": _compute_chroma_loss(output.images, aligned_target),
        "reconstruction": (error.abs() * (1 - strength[..., None, None]) ** 6).mean(),
    }


def compute_regularizers(output: FusionOutput) -> Losses:
    smoothness = output.flow.diff(dim=2).square().mean() + output.flow.diff(dim=3).square().mean()
    return {"residual": output.residual.square().mean(), "smoothness": smoothness}
