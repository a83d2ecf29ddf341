"""The identity loss."""

from torch import Tensor


def compute_identity_loss(embeddings: Tensor, target_embeddings: Tensor) -> Tensor:
    """[N]: the cosine distance between two [N, D] of unit length."""
    return 1 - (embeddings * target_embeddings).sum(1)
