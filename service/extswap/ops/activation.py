"""Elementwise operations that overwrite their input `x` where autograd makes that efficient."""

from torch import Tensor
from torch.nn import functional as F


def add_noise_(x: Tensor, noise: Tensor) -> Tensor:
    """x + noise, in the dtype of `x`."""
    noise = noise.to(x.dtype)
    return x + noise if x.requires_grad else x.add_(noise)


def clamp_(x: Tensor, limit: float | None) -> Tensor:
    """Clamps `x` to -limit..limit, unless `limit` is None."""
    return x if limit is None else F.hardtanh(x, -limit, limit, inplace=not x.requires_grad)
