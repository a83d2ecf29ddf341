"""The definition of StyleGAN2's modulated convolution (Karras et al., 2020, section 2.2).

Networks call `extswap.ops.dispatch`, whose fast paths are tested against this definition.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.ops.fir import upsample_conv2d

EPSILON = 1e-8


def modulated_conv2d(
    x: Tensor, weight: Tensor, styles: Tensor, demodulate: bool = True, upsample: bool = False
) -> Tensor:
    """[N, I, H, W], [O, I, K, K] and [N, I] -> [N, O, H, W], or [N, O, 2H, 2W] with `upsample`."""
    outputs = []
    for sample, style in zip(x.split(1), styles, strict=True):
        kernel = weight * style[:, None, None]  # equation 1
        if demodulate:
            variance = kernel.square().sum((1, 2, 3), keepdim=True)  # equation 2, squared
            kernel = kernel / (variance + EPSILON).sqrt()  # equation 3
        if upsample:
            outputs.append(upsample_conv2d(sample, kernel.transpose(0, 1)))
        else:
            outputs.append(F.conv2d(sample, kernel, padding="same"))
    return torch.cat(outputs)
