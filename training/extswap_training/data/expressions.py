"""Augmentations for expressions that portrait photos rarely show. `points` are [N, 79, 2 or 3]."""

import torch
from torch import Tensor

from extswap.faces.geometry import EYES, IRISES, MOUTH_CORNERS
from extswap.ops.images import get_pixel_centers
from extswap_training.data.augment import sample_bernoulli, sample_normal, sample_uniform
from extswap_training.data.regions import render_gaussians


def sample_expression_offsets(points: Tensor, size: int) -> Tensor:
    """`offsets` for `warp_images` that shift the gaze, lower the eyelids and move the mouth."""

    def render(centers: Tensor, radii: list[float], probability: float) -> Tensor:
        gaussians = render_gaussians(centers[..., :2], points.new_tensor(radii), size)
        return gaussians * sample_bernoulli(points, probability)

    lid_centers = torch.stack([points[:, eye].mean(1) for eye in EYES], 1)
    gaze = 0.025 * (2 * sample_uniform(points, 1, 1, 1) - 1)
    lid_drop = 0.01 + 0.018 * sample_uniform(points, 1, 1, 1)
    corner_drop = 0.008 - 0.01 * sample_normal(points, 1, 1, 1)
    x = gaze * render(points[:, IRISES], [0.03, 0.02], 0.25)
    y = -lid_drop * render(lid_centers, [0.055, 0.025], 0.15)
    y = y - corner_drop * render(points[:, MOUTH_CORNERS], [0.05, 0.05], 0.2)
    return torch.cat([x, y], 1).permute(0, 2, 3, 1)


def get_shut_eye_points(points: Tensor) -> Tensor:
    """The landmarks after `paint_shut_eyes`: both lids lie on the mean lash line."""
    points = points.clone()
    for left, *upper, right, lower_right, lower_left in EYES:
        lower = [lower_left, lower_right]
        for fraction, *lids in zip((1 / 3, 2 / 3), upper, lower, strict=True):
            on_lashes = torch.lerp(points[:, left, :2], points[:, right, :2], fraction)
            points[:, lids, :2] = on_lashes[:, None] + points.new_tensor([0, 0.008])
    return points


def paint_shut_eyes(images: Tensor, points: Tensor) -> Tensor:
    """Cover both eyes with a skin-colored lid and a lash line."""
    size = images.shape[-1]
    axis = get_pixel_centers(size, images.device)
    sag, darkness, thickness = sample_uniform(images, 3, 1, 1).chunk(3, 1)
    sag, darkness, thickness = 0.004 + 0.01 * sag, 0.5 + 0.4 * darkness, 0.003 * (1 + thickness)
    for eye in EYES:
        left, right = points[:, eye[0], :2], points[:, eye[3], :2]
        cheek_center = (left + right)[:, None] / 2 + points.new_tensor([0, 0.05])
        cheek = render_gaussians(cheek_center, points.new_tensor([0.015, 0.008]), size)
        skin = (images * cheek).sum((2, 3), keepdim=True) / (cheek.sum((2, 3), keepdim=True) + 1e-6)
        center, half_span = (x[..., None, None, None] / 2 for x in (left + right, right - left))
        x = (axis - center[:, 0]) / half_span[:, 0].abs().clamp_min(0.01)  # -1..1 across the eye
        y = axis[:, None] - center[:, 1] - x * half_span[:, 1]
        lid = (5 * (1.15 - torch.hypot(x / 1.2, (y + 0.003) / 0.026))).clamp(0, 1)
        images = torch.lerp(images, 0.9 * (skin + 1) - 1, lid)
        lashes = (-(((y - sag * (1 - x * x)) / thickness) ** 2)).exp()
        lashes = lashes * (4 * (1.15 - x.abs())).clamp(0, 1)
        images = (images + 1) * (1 - darkness * lashes) - 1
    return images
