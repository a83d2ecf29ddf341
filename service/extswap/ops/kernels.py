"""Prepares a layer's weight for the fast paths, and caches the result while it is frozen."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from extswap.ops import winograd
from extswap.ops.reference import EPSILON

KernelLayout = Literal["direct", "transposed", "winograd"]

_cache = WeakIdKeyDictionary()  # weight -> (version, {(dtype, layout): PreparedKernel})


class PreparedKernel(NamedTuple):
    """A weight divided by its norm in each output channel, so that fp16 sums cannot overflow."""

    values: Tensor  # direct: [O, I, 3, 3]; transposed: [I, O, 3, 3]; winograd: [6, O, 3I]
    squared_sums: Tensor  # [O, I]: of the original weight, over its 3x3 window
    norms: Tensor  # [O]: the divisors, without gradient


def get_tensor_version(tensor: Tensor) -> tuple[int, int]:
    """A value that changes when `tensor` is modified in place or gets new storage.

    torch has no public accessor for the version counter. This is the only use of the private one.
    """
    return tensor.data_ptr(), tensor._version


def _prepare_kernel(weight: Tensor, dtype: torch.dtype, layout: KernelLayout) -> PreparedKernel:
    squared_sums = weight.square().sum((2, 3))
    norms = squared_sums.detach().sum(1).sqrt() + EPSILON
    values = (weight / norms[:, None, None, None]).to(dtype)
    if layout == "transposed":
        values = values.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    elif layout == "winograd":
        values = winograd.transform_kernel(values)
    return PreparedKernel(values, squared_sums, norms)


def get_kernel(weight: Tensor, dtype: torch.dtype, layout: KernelLayout) -> PreparedKernel:
    """Prepares `weight`, [O, I, 3, 3]. A frozen weight is prepared once, until it changes."""
    if weight.requires_grad:
        _cache.pop(weight, None)
        return _prepare_kernel(weight, dtype, layout)
    version = get_tensor_version(weight)
    cached_version, kernels = _cache.get(weight, (None, {}))
    if cached_version != version:
        kernels = {}
        _cache[weight] = version, kernels
    if (dtype, layout) not in kernels:
        with torch.inference_mode(False):  # a later call may need the kernel for a gradient
            kernels[dtype, layout] = _prepare_kernel(weight, dtype, layout)
    return kernels[dtype, layout]
