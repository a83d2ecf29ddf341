"""The generator's entry points to the fast paths. Every choice among them is made here.

All paths give the same result up to rounding.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from extswap.ops import fast_conv
from extswap.ops.fir import upsample_image
from extswap.ops.kernels import KernelLayout
from extswap.ops.tiling import BlockCall, apply_blocks_in_strips

# Below these sizes, Winograd's transforms cost as much as the multiplications that they save.
WINOGRAD_MIN_CHANNELS = 128
WINOGRAD_MIN_NUMEL = 2**19
TILING_MIN_NUMEL = 2**19  # elements in a block's output features, for one sample


def _is_single_sample_inference(x: Tensor) -> bool:
    return len(x) == 1 and x.dtype == torch.float32 and not torch.is_grad_enabled()


def _should_use_winograd(x: Tensor) -> bool:
    _, channels, height, _ = x.shape
    is_large = channels >= WINOGRAD_MIN_CHANNELS and x.numel() >= WINOGRAD_MIN_NUMEL
    return x.is_cpu and is_large and height % 4 == 0


def _should_tile(calls: Sequence[BlockCall], x: Tensor) -> bool:
    return (
        x.is_cpu
        and not torch.is_grad_enabled()
        and calls[0].output_numel >= TILING_MIN_NUMEL
        and all(call.dtype in (None, torch.float32) for call in calls)
        and all(noise.ndim == 2 for call in calls for noise in call.noise_maps)
    )


def apply_modulated_conv(
    x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor, gain: float, upsample: bool
) -> Tensor:
    """gain * (reference.modulated_conv2d(x, weight, styles, upsample=upsample) + bias), for 3x3."""
    layout: KernelLayout = "transposed" if upsample else "direct"
    if _is_single_sample_inference(x):
        if not upsample and _should_use_winograd(x):
            layout = "winograd"
        elif x.numel() > weight.numel():  # scaling the smaller tensor accesses less memory
            return fast_conv.convolve_folded_styles(x, weight, styles, bias, gain, layout)
    return fast_conv.convolve_scaled_activations(x, weight, styles, bias, gain, layout)


def apply_modulated_projection(x: Tensor, weight: Tensor, styles: Tensor, bias: Tensor) -> Tensor:
    """reference.modulated_conv2d(x, weight, styles, demodulate=False) + bias, for 1x1, in fp32."""
    if _is_single_sample_inference(x):
        return fast_conv.project_with_conv(x, weight, styles, bias)
    return fast_conv.project_with_matmul(x, weight, styles, bias)


def apply_skip_blocks(calls: Sequence[BlockCall], x: Tensor, image: Tensor) -> Tensor:
    """Passes features `x` through the blocks, each of which adds RGB to the upsampled `image`."""
    for index, call in enumerate(calls):
        if _should_tile(calls[index:], x):
            return apply_blocks_in_strips(calls[index:], x, image)
        x, rgb = call.block(x.to(dtype=call.dtype), call.ws, call.noise_maps)
        image = upsample_image(image) + rgb
    return image
