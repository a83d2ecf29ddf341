"""Winograd's 3x3 convolution, F(4, 3) of Lavin and Gray (2016), along the vertical axis.

It halves the multiplications. The horizontal axis stays a direct convolution, which CPU libraries
run at peak throughput.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
KERNEL_TRANSFORM_TIMES_24 = [
    [6, 0, 0],
    [-4, -4, -4],
    [-4, 4, -4],
    [1, 2, 4],
    [1, -2, 4],
    [0, 0, 24],
]
OUTPUT_TRANSFORM = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
]


def _apply_transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """[K, J] and [T, J, M] -> [K, T, M], written contiguously without an extra copy."""
    output = tiles.new_empty(len(matrix), len(tiles), tiles.shape[2])
    torch.bmm(matrix.expand(len(tiles), -1, -1), tiles, out=output.transpose(0, 1))
    return output


def transform_kernel(kernel: Tensor) -> Tensor:
    """[O, I, 3, 3] -> [6, O, 3I]."""
    matrix = kernel.new_tensor(KERNEL_TRANSFORM_TIMES_24) / 24
    return _apply_transform(matrix, kernel.permute(0, 2, 3, 1).flatten(2))


def conv2d(x: Tensor, transformed_kernel: Tensor) -> Tensor:
    """[1, I, H, W] -> [1, O, H, W], padded by 1. H must be a multiple of 4. Not differentiable."""
    _, in_channels, height, width = x.shape
    rows = F.pad(x[0].permute(1, 2, 0).flatten(1), (0, 0, 1, 1))  # [H + 2, WI]
    tiles = rows.unfold(0, 6, 4).mT  # [H / 4, 6, WI]
    components = _apply_transform(x.new_tensor(INPUT_TRANSFORM), tiles)  # [6, H / 4, WI]
    products = [
        F.conv2d(
            component.view(1, -1, width, in_channels).permute(0, 3, 1, 2),
            kernel.view(-1, 1, 3, in_channels).permute(0, 3, 1, 2),
            padding=(0, 1),
        )[0].permute(1, 2, 0)
        for component, kernel in zip(components, transformed_kernel, strict=True)
    ]
    tiles = torch.stack(products, 1).flatten(2)  # [H / 4, 6, WO]
    rows = torch.bmm(x.new_tensor(OUTPUT_TRANSFORM).expand(len(tiles), -1, -1), tiles)
    return rows.view(1, height, width, -1).permute(0, 3, 1, 2)
