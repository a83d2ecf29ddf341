"""Fast implementations of `reference.modulated_conv2d`, with a fused bias.

`extswap.ops.dispatch` selects among them. Shapes: `x` [N, I, H, W], `styles` [N, I], `bias` [O].
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.ops import winograd
from extswap.ops.fir import upsample_conv2d
from extswap.ops.kernels import KernelLayout, PreparedKernel, get_kernel
from extswap.ops.reference import EPSILON


def _compute_scales(kernel: PreparedKernel, styles: Tensor, gain: float) -> tuple[Tensor, Tensor]:
    """Factors equations 1 to 3 into scales for the input, [N, I], and for the output, [N, O].

    The input scales are at most 1 in magnitude, so that fp16 cannot overflow. The output scales
    undo that normalization and the kernel's.
    """
    demodulation = (styles.square() @ kernel.squared_sums.T + EPSILON).rsqrt()
    max_style = styles.detach().abs().amax(1, keepdim=True) + EPSILON
    return styles / max_style, demodulation * max_style * kernel.norms * gain


def _scale_channels(x: Tensor, scales: Tensor, bias: Tensor | None = None) -> Tensor:
    """x * scales + bias, for `scales` [N, C] and `bias` [C].

    It operates on whole rows, because a small C alone would not fill a SIMD register.
    """
    rows, width = x.permute(0, 2, 3, 1).flatten(2), x.shape[3]  # [N, H, WC]
    scales = scales.repeat(1, width)[:, None].to(x.dtype)
    if bias is None:
        rows = rows * scales
    else:
        rows = torch.addcmul(bias.repeat(width).to(x.dtype), rows, scales)
    return rows.unflatten(2, (width, -1)).permute(0, 3, 1, 2)


def _convolve(x: Tensor, kernel: Tensor, layout: KernelLayout) -> Tensor:
    if layout == "transposed":
        return upsample_conv2d(x, kernel)
    if layout == "winograd":
        return winograd.conv2d(x, kernel)
    return F.conv2d(x, kernel, padding=1)


def convolve_scaled_activations(
    x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor, gain: float, layout: KernelLayout
) -> Tensor:
    """Demodulated 3x3. Scales the input and the output, so that the batch shares one kernel."""
    kernel = get_kernel(weight, x.dtype, layout)
    input_scales, output_scales = _compute_scales(kernel, styles, gain)
    x = _convolve(_scale_channels(x, input_scales), kernel.values, layout)
    return _scale_channels(x, output_scales, bias * gain)


def convolve_folded_styles(
    x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor, gain: float, layout: KernelLayout
) -> Tensor:
    """Demodulated 3x3, for N = 1. Scales the kernel, in its direct or transposed layout."""
    kernel = get_kernel(weight, x.dtype, layout)
    input_scales, output_scales = _compute_scales(kernel, styles, gain)
    if layout == "transposed":
        scales = input_scales.T * output_scales  # [I, O]
    else:
        scales = output_scales.T * input_scales  # [O, I]
    x = _convolve(x, kernel.values * scales[:, :, None, None], layout)
    return x.add_((bias * gain)[:, None, None])


def _modulate_pointwise(weight: Tensor, styles: Tensor) -> Tensor:
    """[O, I, 1, 1] and [N, I] -> [N, I, O]."""
    return styles[:, :, None] * weight.flatten(1).T


def project_with_conv(x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor) -> Tensor:
    """1x1 without demodulation, for N = 1 in fp32."""
    return F.conv2d(x, _modulate_pointwise(weight, styles)[0].T[:, :, None, None], bias)


def project_with_matmul(x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor) -> Tensor:
    """1x1 without demodulation, as one matrix product for each sample. The output is fp32."""
    batch_size, in_channels, height, width = x.shape
    matrices = _modulate_pointwise(weight, styles)
    # The gradient of `matrices` is a sum over all pixels, which can overflow fp16. With one
    # product for each row, the sum across rows is in fp32.
    chunk_count = height if x.dtype == torch.float16 and matrices.requires_grad else 1
    pixels = x.permute(0, 2, 3, 1).reshape(batch_size, chunk_count, -1, in_channels)
    matrices = matrices[:, None].expand(-1, chunk_count, -1, -1).to(x.dtype)
    output = (pixels @ matrices).float() + bias
    return output.view(batch_size, height, width, -1).permute(0, 3, 1, 2)
