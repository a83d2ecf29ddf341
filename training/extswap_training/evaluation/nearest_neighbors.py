"""Memorization check: how close generated faces are to their nearest reference faces."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from extswap.faces.embedding import EmbeddingNetwork, embed_faces
from extswap.networks.landmarks import LandmarkNetwork
from extswap_training.data.images import ImageDataset

BATCH_SIZE = 32
BASELINE_SAMPLE_COUNT = 1000


class NearestNeighbors(NamedTuple):
    cosines: Tensor  # [N]: from each image to its nearest reference
    indices: Tensor  # [N]: of that reference
    baseline_cosines: Tensor  # from sampled references to their nearest other reference


@torch.no_grad()
def find_nearest_neighbors(
    images: Tensor,
    references: ImageDataset,
    landmarks: LandmarkNetwork,
    recogniser: EmbeddingNetwork,
) -> NearestNeighbors:
    """Search by identity for [N, 3, S, S] `images`. The baseline is what unrelated faces score."""

    def embed_batches(batches: Iterable[Tensor]) -> Tensor:
        return torch.cat([embed_faces(recogniser, x, landmarks(x).points) for x in batches])

    indices = torch.arange(len(references.files), device=references.device)
    gallery = embed_batches(map(references.get_images, indices.split(BATCH_SIZE)))
    cosines, nearest_indices = (embed_batches(images.split(BATCH_SIZE)) @ gallery.T).max(1)
    sample = indices[:: max(1, len(indices) // BASELINE_SAMPLE_COUNT)]
    cosines_to_others = (gallery[sample] @ gallery.T).scatter(1, sample[:, None], -1)
    return NearestNeighbors(cosines, nearest_indices, cosines_to_others.amax(1))
