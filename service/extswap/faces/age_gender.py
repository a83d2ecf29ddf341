"""Apparent age and gender as network inputs."""

import torch
from torch import Tensor


def encode_age(age: Tensor) -> Tensor:
    """Years -> a log scale that is zero at 35, and on which age is roughly linear in W."""
    return ((age + 10) / 45).log()


def encode_age_gender(age: Tensor, gender: Tensor) -> Tensor:
    """[N] years and [N] in 0..1 -> [N, 2], with means near zero and similar variances."""
    return torch.stack([encode_age(age), (gender - 0.5) / 2], 1)
