"""Masks of facial regions, rasterized from landmarks."""

import cv2
import numpy as np
import torch
from torch import Tensor

from extswap.ops.images import get_pixel_centers

SUBPIXEL_BITS = 4


def fill_polygon(points: np.ndarray, size: int) -> np.ndarray:
    """[size, size] of zeros and ones, from [P, 2] vertices in px."""
    canvas = np.zeros((size, size), np.uint8)
    fixed_point = np.round((points - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(canvas, [fixed_point], (1,), shift=SUBPIXEL_BITS)
    return canvas.astype(np.float32)


def render_polygons(vertices: Tensor, size: int) -> Tensor:
    """[N, 1, size, size], from [N, P, 2 or 3] vertices in units of the side."""
    masks = [fill_polygon(size * polygon, size) for polygon in vertices[..., :2].cpu().numpy()]
    return torch.from_numpy(np.stack(masks))[:, None].to(vertices)


def render_boxes(points: Tensor, size: int, margin: float) -> Tensor:
    """[N, 1, size, size]: the bounding box of [N, P, 2 or 3] `points`, plus `margin`."""
    axis = get_pixel_centers(size, points.device)
    low, high = (bound[..., None] for bound in points[..., :2].aminmax(dim=1))
    x, y = ((axis >= low - margin) & (axis <= high + margin)).float().unbind(1)
    return (y[:, :, None] * x[:, None])[:, None]


def _get_gaussian_factors(centers: Tensor, radii: Tensor | float, size: int) -> Tensor:
    """[2, N, K, size]: the x and y factors of K separable Gaussians."""
    offsets = get_pixel_centers(size, centers.device) - centers[..., :2, None]
    exponents = (offsets / radii).square().clamp(max=30)  # `exp` is slow where it underflows
    return (-exponents).exp().movedim(2, 0)


def render_gaussians(centers: Tensor, radii: Tensor, size: int) -> Tensor:
    """[N, 1, size, size]: the maximum of K Gaussians at [N, K, 2] `centers`."""
    x, y = _get_gaussian_factors(centers, radii[..., None], size)
    return (x[:, :, None] * y[..., None]).amax(1, keepdim=True)


def render_density(points: Tensor, radius: float, size: int) -> Tensor:
    """[N, 1, size, size] in 0..1: 1 within about `radius` of the [N, P, 2 or 3] `points`."""
    x, y = _get_gaussian_factors(points, radius, size)
    return (2 * y.mT @ x).clamp(max=1)[:, None]
