"""Random augmentations of [N, 3, S, S] images in -1..1. Coordinates are fractions of the side.

The `sample_` functions draw one value for each item of `batch`, on its device.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.ops.images import blur_images, make_jitter_transforms


def sample_normal(batch: Tensor, *shape: int) -> Tensor:
    return torch.randn(len(batch), *shape, device=batch.device)


def sample_uniform(batch: Tensor, *shape: int) -> Tensor:
    return torch.rand(len(batch), *shape, device=batch.device)


def sample_bernoulli(batch: Tensor, probability: float) -> Tensor:
    """[N, 1, 1, 1] of zeros and ones."""
    return (sample_uniform(batch, 1, 1, 1) < probability).float()


def sample_smooth_noise(batch: Tensor, channels: int, grid_size: int, size: int) -> Tensor:
    """[N, channels, size, size]: Gaussian noise on a coarse grid, upsampled bicubically."""
    coarse = sample_normal(batch, channels, grid_size, grid_size)
    basis = torch.eye(grid_size, device=batch.device)[None, None]
    basis = F.interpolate(basis, (size, grid_size), mode="bicubic")[0, 0]  # [size, grid_size]
    return basis @ coarse @ basis.T


def sample_jitter(batch: Tensor, shift: float, zoom: float, degrees: float) -> Tensor:
    """[N, 3, 3] transforms near the identity. The arguments are standard deviations."""
    return make_jitter_transforms(sample_normal(batch, 4), shift, zoom, degrees)


def sample_elastic_offsets(batch: Tensor, amount: float, size: int) -> Tensor:
    """[N, size, size, 2]: smooth `offsets` for `warp_images`."""
    scale = amount * sample_uniform(batch, 1, 1, 1)
    return (scale * sample_smooth_noise(batch, 2, 6, size)).permute(0, 2, 3, 1)


def transform_points_to_crop(transforms: Tensor, points: Tensor) -> Tensor:
    """Map [N, P, 3] landmarks into the crops that `warp_images` takes with `transforms`."""
    inverse = transforms.inverse()
    xy = points[..., :2] @ inverse[:, :2, :2].mT + inverse[:, None, :2, 2]
    return torch.cat([xy, points[..., 2:] * inverse.det().sqrt()[:, None, None]], 2)


def augment_lighting(images: Tensor, amount: float = 1.0) -> Tensor:
    """Randomize light direction, exposure, white balance, saturation and contrast."""
    x = images.contiguous() * 0.5 + 0.5
    strength = amount * sample_uniform(x, 1, 1, 1)
    shading = 0.3 * sample_smooth_noise(x, 1, 3, x.shape[-1])
    log_gain = shading + 0.3 * sample_normal(x, 1, 1, 1) - 0.1
    white_balance = (0.1 * strength * sample_normal(x, 3, 1, 1)).exp()
    x = x * (strength * log_gain).exp() * white_balance
    saturation = (0.4 * strength * sample_normal(x, 1, 1, 1)).exp()
    is_grayscale = sample_bernoulli(x, 0.04 * amount)
    x = torch.lerp(x.mean(1, keepdim=True), x, saturation * (1 - is_grayscale))
    contrast = (0.3 * strength * sample_normal(x, 1, 1, 1)).exp()
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast)
    return x.clamp_(0, 1).mul_(2).sub_(1)


def augment_quality(images: Tensor) -> Tensor:
    """Simulate cameras: blur or sharpen half of the images, and add noise to 40%."""
    blurred = blur_images(images, sigma=(0.7 + 1.3 * torch.rand([]).item()) / images.shape[-1])
    blur_weight = sample_bernoulli(images, 0.5) * (1.8 * sample_uniform(images, 1, 1, 1) - 0.8)
    x = torch.lerp(images, blurred, blur_weight)  # a negative weight sharpens
    noise_std = 0.08 * sample_bernoulli(x, 0.4) * sample_uniform(x, 1, 1, 1)
    x = x + noise_std * sample_normal(x, 1, *x.shape[2:])
    return x.clamp(-1, 1).contiguous(memory_format=torch.channels_last)


def remove_caption(images: Tensor) -> Tensor:
    """Reflect, in place, over the bottom rows, where face generation sites print a caption."""
    row_count = math.ceil(images.shape[2] / 40)
    images[:, :, -row_count:] = images[:, :, -2 * row_count : -row_count].flip(2)
    return images
