"""The landmark loss, which makes a swap keep the target's pose and expression."""

import torch
from torch import Tensor

from extswap.faces.geometry import EYES, INNER_LIPS, IRISES, JAW

# Relative to its own mean, each group encodes expression rather than facial proportions.
EXPRESSION_GROUPS = [[*EYES[0], IRISES[0]], [*EYES[1], IRISES[1]], INNER_LIPS]


def compute_landmark_loss(points: Tensor, target_points: Tensor) -> Tensor:
    """[N], from two [N, 79, 3]: L1 over all points, plus L1 over the jaw and the expression."""
    error = points[..., :2] - target_points[..., :2]
    centered = [error[:, g] - error[:, g].mean(1, keepdim=True) for g in EXPRESSION_GROUPS]
    terms = (error, error[:, JAW], torch.cat(centered, 1))
    return torch.stack([term.abs().mean((1, 2)) for term in terms]).sum(0) / 2
