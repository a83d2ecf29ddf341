"""StyleGAN2's [1, 3, 3, 1] low-pass filter, and the upsampling that uses it."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@cache
@torch.inference_mode(False)  # autograd cannot use tensors that are created in inference mode
def _get_kernel(channels: int, gain: float, device: torch.device, dtype: torch.dtype) -> Tensor:
    """[channels, 1, 4, 4]: the depthwise filter, which sums to `gain` in each channel."""
    taps = torch.tensor([1, 3, 3, 1], device=device, dtype=dtype) / 8
    return (gain * torch.outer(taps, taps)).repeat(channels, 1, 1, 1)


class _FirFilter(torch.autograd.Function):
    """The filter is symmetric, so its gradient is the same filter with complementary padding.

    Autograd's generic gradient is slower, and its second-order gradient is far slower.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, padding: int, gain: float) -> Tensor:
        ctx.padding, ctx.gain = padding, gain
        x = x.contiguous(memory_format=torch.channels_last)
        kernel = _get_kernel(x.shape[1], gain, x.device, x.dtype)
        return F.conv2d(x, kernel, padding=padding, groups=x.shape[1])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return apply_fir_filter(gradients[0], 3 - ctx.padding, ctx.gain), None, None


def apply_fir_filter(x: Tensor, padding: int, gain: float = 1) -> Tensor:
    """[N, C, H, W] -> [N, C, H + 2 padding - 3, W + 2 padding - 3]."""
    return _FirFilter.apply(x, padding, gain)


def upsample_image(image: Tensor) -> Tensor:
    """[N, C, H, W] -> [N, C, 2H, 2W]."""
    kernel = _get_kernel(image.shape[1], 4, image.device, image.dtype)
    return F.conv_transpose2d(image, kernel, stride=2, padding=1, groups=image.shape[1])


def upsample_conv2d(x: Tensor, transposed_kernel: Tensor) -> Tensor:
    """Convolves and upsamples: [N, I, H, W] and [I, O, 3, 3] -> [N, O, 2H, 2W]."""
    return apply_fir_filter(F.conv_transpose2d(x, transposed_kernel, stride=2), padding=1, gain=4)
