"""Linear algebra on sets of samples."""

import torch
from torch import Tensor


def compute_covariance_root(samples: Tensor) -> Tensor:
    """[N, D] -> [D, D]: the symmetric square root of the samples' covariance."""
    variances, axes = torch.linalg.eigh(samples.T.cov())
    return (axes * variances.clamp_min(0).sqrt()) @ axes.T
