"""Runs synthesis blocks on horizontal strips, so that intermediate maps stay in the CPU cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from extswap.ops.fir import upsample_image

MAX_STRIP_NUMEL = 2**22  # elements in one strip of a block's output features
HALO_ROWS = 2  # input rows on each side of a strip that contribute to the strip's output


@dataclass(frozen=True)
class BlockCall:
    """A synthesis block that doubles the resolution, with every input except the features."""

    block: Callable[[Tensor, Tensor, Sequence[Tensor]], tuple[Tensor, Tensor]]
    """(features, ws, noise_maps) -> (features, RGB)."""
    ws: Tensor
    """[N, 3, w_dim]."""
    noise_maps: Sequence[Tensor]
    """At the output resolution R: [R, R] if the batch shares them, or else [N, 1, R, R]."""
    output_numel: int
    """Elements in the output features of one sample."""
    dtype: torch.dtype | None
    """The dtype to run in. None keeps that of the input features."""


def _apply_block(
    call: BlockCall, sample_index: int, strips: list[Tensor]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the output features and RGB of one sample, strip by strip from the top."""
    ws = call.ws.narrow(0, sample_index, 1)
    max_height = strips[0].shape[3] // max(1, call.output_numel // MAX_STRIP_NUMEL)
    strips = [part for strip in strips for part in strip.split(max_height, 2)]
    output_row = 0
    for index, strip in enumerate(strips):
        above = [strips[index - 1][:, :, -HALO_ROWS:]] if index > 0 else []
        below = [strips[index + 1][:, :, :HALO_ROWS]] if index + 1 < len(strips) else []
        x = torch.cat([*above, strip, *below], 2)
        margin, height = 2 * HALO_ROWS * len(above), 2 * strip.shape[2]  # in output rows
        noise_maps = [m.narrow(0, output_row - margin, 2 * x.shape[2]) for m in call.noise_maps]
        x, rgb = call.block(x, ws, noise_maps)
        yield x.narrow(2, margin, height), rgb.narrow(2, margin, height)
        output_row += height


def _synthesize_sample(
    calls: Sequence[BlockCall], sample_index: int, x: Tensor, image: Tensor
) -> Tensor:
    # Unlike indexing, `narrow` keeps the batch stride, from which torch infers channels-last.
    strips, image = [x.narrow(0, sample_index, 1)], image.narrow(0, sample_index, 1)
    for call in calls:
        outputs, strips, rgb_strips = _apply_block(call, sample_index, strips), [], []
        for features, rgb in outputs:
            rgb_strips.append(rgb)
            if call is not calls[-1]:  # the features of the last block are unused
                strips.append(features)
        image = upsample_image(image).add_(torch.cat(rgb_strips, 2))
    return image


def apply_blocks_in_strips(calls: Sequence[BlockCall], x: Tensor, image: Tensor) -> Tensor:
    """`dispatch.apply_skip_blocks`, one sample at a time, without allocating a full feature map.

    It requires noise maps that the batch shares, and ignores `BlockCall.dtype`.
    """
    return torch.cat([_synthesize_sample(calls, index, x, image) for index in range(len(x))])
