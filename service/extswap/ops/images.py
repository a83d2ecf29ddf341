"""Differentiable operations on batches of square images, [N, C, S, S] in -1..1."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def pixels_to_images(pixels: Tensor) -> Tensor:
    """[N, S, S, 3] uint8 -> [N, 3, S, S] in -1..1, channels-last."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def images_to_pixels(images: Tensor) -> Tensor:
    """The inverse of `pixels_to_images`, with the rounding of StyleGAN2's reference scripts."""
    return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def get_pixel_centers(size: int, device: torch.device) -> Tensor:
    """[size]: the coordinates of pixel centers, as fractions of the side."""
    return (torch.arange(size, device=device) + 0.5) / size


def get_ellipse_radius(
    size: int, device: torch.device, center_y: float, radii: tuple[float, float]
) -> Tensor:
    """[size, size]: 0 at the center of an ellipse on the vertical midline, and 1 on its edge."""
    axis = get_pixel_centers(size, device)
    return torch.hypot((axis[:, None] - center_y) / radii[1], (axis - 0.5) / radii[0])


def resize_images(images: Tensor, size: int) -> Tensor:
    """Bilinear resizing, antialiased when downsampling."""
    if images.shape[-1] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=images.shape[-1] > size)


def limit_image_size(images: Tensor, max_size: int) -> Tensor:
    return resize_images(images, min(images.shape[-1], max_size))


def blur_images(images: Tensor, sigma: float) -> Tensor:
    """Gaussian blur as two matrix products. `sigma` is a fraction of the side."""
    centers = torch.arange(images.shape[-1], device=images.device) / images.shape[-1]
    matrix = (-0.5 * ((centers[:, None] - centers) / sigma) ** 2).softmax(1)
    matrix = matrix * (matrix > 1e-6)  # denormal weights are slow on a CPU
    return matrix @ images.contiguous() @ matrix.T


def warp_images(
    images: Tensor,
    transforms: Tensor,
    size: int,
    offsets: Tensor | float = 0.0,
    mode: str = "bilinear",
) -> Tensor:
    """Sample a `size` px crop of each image, replicating the border.

    `transforms`, [N, 3, 3], map the crop's unit square to the image's. `offsets`,
    [N, size, size, 2], displace the sampling grid, in fractions of the image's side.
    """
    centers = get_pixel_centers(size, images.device)
    x_axis, y_axis, origin = transforms[:, None, None, :2].unbind(4)  # each [N, 1, 1, 2]
    grid = origin + centers[:, None] * x_axis + centers[:, None, None] * y_axis + offsets
    crops = F.grid_sample(images, 2 * grid - 1, mode, padding_mode="border", align_corners=False)
    return crops.contiguous(memory_format=torch.channels_last)


def make_jitter_transforms(noise: Tensor, shift: float, zoom: float, degrees: float) -> Tensor:
    """[N, 3, 3] similarity transforms near the identity, from [N, 4] standard normal `noise`.

    `shift`, `zoom` and `degrees` are the standard deviations of translation, log scale and angle.
    """
    scale, angle = (zoom * noise[:, 0]).exp(), math.radians(degrees) * noise[:, 1]
    cos, sin = scale * angle.cos(), scale * angle.sin()
    transforms = torch.eye(3, device=noise.device).repeat(len(noise), 1, 1)
    transforms[:, :2, :2] = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    transforms[:, :2, 2] = 0.5 - 0.5 * transforms[:, :2, :2].sum(2) + shift * noise[:, 2:]
    return transforms


def apply_flow(images: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    """A backward warp: output pixel p samples `images` at p + `flow`, [N, 2, S, S] in px."""
    size = images.shape[-1]
    centers = get_pixel_centers(size, images.device)
    grid = torch.stack([centers + flow[:, 0] / size, centers[:, None] + flow[:, 1] / size], 3)
    return F.grid_sample(images, 2 * grid - 1, mode, "border", align_corners=False)
