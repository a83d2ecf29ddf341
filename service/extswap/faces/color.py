"""Color and lighting transfer from a target to a generated face. Batched and differentiable."""

import torch
from torch import Tensor

from extswap.ops.images import blur_images, resize_images

FIELD_SIZE = 64  # masks and lighting are smooth, so they are computed at this resolution
BLACK_OFFSET = 1.05  # maps -1..1 to a strictly positive intensity, so that ratios stay finite


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum((2, 3), keepdim=True) / (mask.sum((2, 3), keepdim=True) + 1e-3)


def _to_log_intensity(images: Tensor) -> Tensor:
    return (images + BLACK_OFFSET).clamp_min(0.01).log()


def _compute_local_gain(faces: Tensor, targets: Tensor, mask: Tensor, sigma: float) -> Tensor:
    """[N, 3, FIELD_SIZE, FIELD_SIZE]: the gain that gives `faces` the targets' local mean color."""
    face_mean, target_mean = (
        blur_images((resize_images(x, FIELD_SIZE) + BLACK_OFFSET) * mask, sigma)
        for x in (faces, targets)
    )
    return (target_mean + 1e-4) / (face_mean.clamp_min(0) + 1e-4)


def _match_light_gradient(faces: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Apply the least-squares plane of the log gain. Local means alone would flatten side light."""
    axis = torch.linspace(-1, 1, FIELD_SIZE, device=faces.device)
    x, y = torch.meshgrid(axis, axis, indexing="xy")
    basis = torch.stack([torch.ones_like(x), x, y]).flatten(1)  # [3, SS]
    log_gain = _to_log_intensity(targets) - _to_log_intensity(resize_images(faces, FIELD_SIZE))
    weighted_basis = basis * mask.flatten(2)  # [N, 3, SS]
    gram = weighted_basis @ basis.T + torch.eye(3, device=faces.device)
    plane = torch.linalg.solve(gram, weighted_basis @ log_gain.flatten(2).mT).mT @ basis
    gain = resize_images(plane.view_as(log_gain), faces.shape[-1]).exp()
    return (faces + BLACK_OFFSET) * gain - BLACK_OFFSET


def _match_contrast(faces: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Reduce local contrast to about the targets', as a dim or hazy photo requires."""

    def measure_contrast(images: Tensor) -> tuple[Tensor, Tensor]:
        intensity = _to_log_intensity(resize_images(images, FIELD_SIZE))
        local_mean = blur_images(intensity * mask, 0.1) / (blur_images(mask, 0.1) + 1e-4)
        deviation = (intensity - local_mean).abs().mean(1, keepdim=True)
        return local_mean, _compute_masked_mean(deviation, mask)

    local_mean, face_contrast = measure_contrast(faces)
    _, target_contrast = measure_contrast(targets)
    scale = (1.1 * target_contrast / (face_contrast + 1e-6)).clamp(0.4, 1)
    local_mean = resize_images(local_mean, faces.shape[-1])
    return torch.lerp(local_mean, _to_log_intensity(faces), scale).exp() - BLACK_OFFSET


def _match_saturation(faces: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Reduce chroma variation to the targets', so that a gray or sepia photo gets no red lips."""

    def measure_chroma_variation(images: Tensor) -> Tensor:
        intensity = resize_images(images, FIELD_SIZE) + BLACK_OFFSET
        chroma = intensity / intensity.mean(1, keepdim=True).clamp_min(0.05)
        variation = (chroma - blur_images(chroma, 0.03)).abs().mean(1, keepdim=True)
        return _compute_masked_mean(variation, mask)

    face_variation, target_variation = map(measure_chroma_variation, (faces.detach(), targets))
    scale = (1.5 * target_variation / (face_variation + 1e-6)).clamp(max=1)
    return torch.lerp(faces.mean(1, keepdim=True), faces, scale)


def compute_alpha(visibility: Tensor) -> Tensor:
    """The opacity of a generated face: `visibility`, feathered inwards."""
    return (2 * blur_images(visibility, 0.011) - 0.9).clamp(0, 1)


def match_face_colors(faces: Tensor, targets: Tensor, visibility: Tensor) -> tuple[Tensor, Tensor]:
    """Return `faces` in the targets' colors, and the alpha with which to composite them.

    Images are [N, 3, R, R] in -1..1. `visibility`, [N, 1, S, S] in 0..1, is the replaceable region.
    """
    size = faces.shape[-1]
    mask, targets = resize_images(visibility, FIELD_SIZE), resize_images(targets, FIELD_SIZE)
    alpha = compute_alpha(mask)
    faces = faces.clamp(-1, 1)
    for match in (_match_light_gradient, _match_contrast, _match_saturation):
        faces = match(faces, targets, mask)

    # A fine gain hides the seam but leaks the target's identity, so it applies only at the border.
    interior = (2.8 * blur_images(mask, 0.025) - 1.6).clamp(0, 1)
    coarse, fine = (_compute_local_gain(faces, targets, mask, sigma) for sigma in (0.1, 0.022))
    gain = resize_images(torch.lerp(fine, coarse, interior), size)
    return ((faces + BLACK_OFFSET) * gain - BLACK_OFFSET).clamp(-1, 1), resize_images(alpha, size)


def composite_faces(faces: Tensor, targets: Tensor, visibility: Tensor) -> Tensor:
    """The targets with the color-matched `faces` blended in."""
    return torch.lerp(targets, *match_face_colors(faces, targets, visibility))
