"""ADA's "bgc" augmentations: pixel blitting, geometry and color, each with probability p.

All are linear in the pixels, and twice differentiable, as R1 requires.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# The symlet 6 low-pass filter. It is orthogonal, so upsampling and downsampling cancel.
SYM6 = (
    0.015404109327027373, 0.0034907120842174702, -0.11799011114819057, -0.048311742585633,
    0.4910559419267466, 0.787641141030194, 0.3379294217276218, -0.07263752278646252,
    -0.021060292512300564, 0.04472490177066578, 0.0017677118642428036, -0.007800708325034148,
)  # fmt: skip
PADDING = len(SYM6) // 2  # input pixels on either side, which cover the filter's support


class _ParameterSampler:
    """Samples [*shape, count] parameters. Each is zero, a no-op, with probability 1 - p."""

    def __init__(self, count: int, p: float):
        self.count, self.p = count, p

    def _apply_probability(self, values: Tensor, p: float | None = None) -> Tensor:
        return values * (torch.rand(self.count) < (self.p if p is None else p))

    def sample_integer(self, limit: int) -> Tensor:
        return self._apply_probability(torch.randint(limit, [self.count]).float())

    def sample_uniform(self, limit: float, *shape: int, p: float | None = None) -> Tensor:
        return self._apply_probability(limit * (2 * torch.rand(*shape, self.count) - 1), p)

    def sample_normal(self, std: float, *shape: int) -> Tensor:
        return self._apply_probability(std * torch.randn(*shape, self.count))


def _make_affine(a: Any = 1, b: Any = 0, c: Any = 0, d: Any = 1, x: Any = 0, y: Any = 0) -> Tensor:
    """[N, 3, 3] with the rows [a, b, x], [c, d, y] and [0, 0, 1]. At least one entry is [N]."""
    entries = (torch.as_tensor(entry, dtype=torch.float32) for entry in (a, b, x, c, d, y, 0, 0, 1))
    return torch.stack(torch.broadcast_tensors(*entries), 1).view(-1, 3, 3)


def _make_rotation(angle: Tensor) -> Tensor:
    return _make_affine(angle.cos(), -angle.sin(), angle.sin(), angle.cos())


def sample_geometric_transforms(count: int, size: int, p: float) -> Tensor:
    """[N, 3, 3]: maps from output to input coordinates, in pixels from the center."""
    sampler = _ParameterSampler(count, p)
    rotation_p = 1 - math.sqrt(1 - p)  # at least one of the two rotations has probability p
    integer_shift = sampler.sample_uniform(size / 8, 2).round()
    fractional_shift = sampler.sample_normal(size / 8, 2)
    scale, aspect = sampler.sample_normal(0.2).exp2(), sampler.sample_normal(0.2).exp2()
    return (
        _make_affine(a=1 - 2 * sampler.sample_integer(2))
        @ _make_rotation(math.pi / 2 * sampler.sample_integer(4)).round()
        @ _make_affine(x=integer_shift[0], y=integer_shift[1])
        @ _make_affine(a=scale, d=scale)
        @ _make_rotation(sampler.sample_uniform(math.pi, p=rotation_p))
        @ _make_affine(a=aspect, d=1 / aspect)
        @ _make_rotation(sampler.sample_uniform(math.pi, p=rotation_p))
        @ _make_affine(x=fractional_shift[0], y=fractional_shift[1])
    )


def sample_color_transforms(count: int, p: float) -> tuple[Tensor, Tensor]:
    """[N, 3, 3] RGB matrices, and the [N] brightness offsets that are added before them."""
    sampler = _ParameterSampler(count, p)
    luma_projection = torch.full([3, 3], 1 / 3)
    chroma_projection = torch.eye(3) - luma_projection
    luma_cross_product = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    contrast = sampler.sample_normal(0.5).exp2()[:, None, None]
    luma_sign = 1 - 2 * sampler.sample_integer(2)[:, None, None]
    hue = sampler.sample_uniform(math.pi)[:, None, None]
    saturation = sampler.sample_normal(1).exp2()[:, None, None]
    hue_rotation = hue.cos() * chroma_projection + hue.sin() * luma_cross_product
    matrices = contrast * (luma_sign * luma_projection + saturation * hue_rotation)
    return matrices, sampler.sample_normal(0.2)


def _grid_sample(images: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def grid_sample_adjoint(gradient: Tensor, grid: Tensor, images: Tensor) -> Tensor:
    """The gradient of `_grid_sample` with respect to `images`, which supplies only the shape.

    The only call of this ATen operator. The public route, `autograd.grad`, would repeat the forward
    pass.
    """
    bilinear, reflection, align_corners, output_mask = 0, 2, False, [True, False]
    return torch.ops.aten.grid_sampler_2d_backward(
        gradient, images, grid, bilinear, reflection, align_corners, output_mask
    )[0]


class _GridSample(torch.autograd.Function):
    """Bilinear sampling or its adjoint. Each is the other's gradient, so all orders exist."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, grid: Tensor, images: Tensor, is_adjoint: bool) -> Tensor:
        ctx.grid, ctx.images, ctx.is_adjoint = grid, images, is_adjoint
        return grid_sample_adjoint(x, grid, images) if is_adjoint else _grid_sample(x, grid)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = _GridSample.apply(gradients[0], ctx.grid, ctx.images, not ctx.is_adjoint)
        return gradient, None, None, None


def _make_downsampling_matrix(size: int) -> Tensor:
    """[size + 2 PADDING, 2 size + 6 PADDING - 2]: the low-pass filter with a stride of 2."""
    row_count = size + 2 * PADDING
    columns = 2 * torch.arange(row_count)[:, None] + torch.arange(len(SYM6))
    taps = torch.tensor(SYM6).expand(row_count, -1)
    return torch.zeros(row_count, 2 * row_count + len(SYM6) - 2).scatter_(1, columns, taps)


def apply_geometric_transforms(images: Tensor, matrices: Tensor) -> Tensor:
    """Resample at twice the resolution, to avoid blur and aliasing. Borders are reflected."""
    size, margin = images.shape[-1], PADDING - 1  # the filter's reach past the upsampled image
    filter_matrix = _make_downsampling_matrix(size).to(images)
    upsampling = filter_matrix[:, 2 * PADDING + margin : -2 * PADDING - margin]
    upsampled = upsampling.T @ F.pad(images, [PADDING] * 4, "reflect") @ upsampling

    centers = (torch.arange(-margin, 2 * size + margin).to(images) + 0.5) / size - 1
    x_axis, y_axis, origin = matrices.to(images)[:, None, None, :2].unbind(4)
    grid = origin * 2 / size + centers[:, None] * x_axis + centers[:, None, None] * y_axis
    sampled = _GridSample.apply(upsampled, grid, upsampled.detach(), False)
    downsampling = filter_matrix[:size, : len(centers)]
    return downsampling @ sampled @ downsampling.T


def augment_images(images: Tensor, p: float) -> Tensor:
    if p == 0:
        return images
    matrices = sample_geometric_transforms(len(images), images.shape[-1], p)
    changed = (matrices != torch.eye(3)).flatten(1).any(1).nonzero()[:, 0]
    if len(changed):
        indices = changed.to(images.device)
        warped = apply_geometric_transforms(images[indices].contiguous(), matrices[changed])
        images = images.index_copy(0, indices, warped)
    color_matrices, brightness = (x.to(images) for x in sample_color_transforms(len(images), p))
    return (color_matrices @ (images.flatten(2) + brightness[:, None, None])).view(images.shape)
