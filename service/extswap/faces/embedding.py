"""Identity embeddings of aligned faces: the ArcFace crop, then a recognition network."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.faces.geometry import get_arcface_transform, get_five_points
from extswap.networks.identity import INPUT_SIZE
from extswap.ops.images import resize_images, warp_images

EmbeddingNetwork = Callable[[Tensor], Tensor]  # [N, 3, 112, 112] -> [N, D] of unit length

EMBEDDING_IMAGE_SIZE = 192  # the ArcFace crop is then sampled near its own scale, without aliasing
# The blend keeps the target's lighting and outline, which pull the result towards the target.
# The identity that a swap aims at is therefore extrapolated past the source by this factor.
IDENTITY_EXTRAPOLATION = 1.25


def mix_embeddings(target: Tensor, source: Tensor, weight: Tensor | float) -> Tensor:
    """`weight` is 0 for `target` and 1 for `source`. Above 1, it extrapolates."""
    return F.normalize(torch.lerp(target, source, weight))


def get_recognition_transforms(points: Tensor) -> Tensor:
    """[N, 79, 3] landmarks -> the [N, 3, 3] transforms of their ArcFace crops. No gradient."""
    five_points = get_five_points(points.detach().cpu().numpy())
    return torch.from_numpy(get_arcface_transform(five_points)).to(points)


def crop_for_recognition(images: Tensor, points: Tensor, jitter: Tensor | None = None) -> Tensor:
    """[N, 3, 112, 112] on the ArcFace template, perturbed by the [N, 3, 3] `jitter` if given."""
    transforms = get_recognition_transforms(points)
    return warp_images(images, transforms if jitter is None else transforms @ jitter, INPUT_SIZE)


def embed_faces(
    network: EmbeddingNetwork, images: Tensor, points: Tensor, jitter: Tensor | None = None
) -> Tensor:
    """[N, D] of unit length, from [N, 3, S, S] images and their [N, 79, 3] landmarks."""
    return network(crop_for_recognition(images, points, jitter))


def embed_with_mirror(
    network: EmbeddingNetwork, images: Tensor, points: Tensor, jitter: Tensor | None = None
) -> Tensor:
    """The same, averaged with the mirror image's embedding, which reduces its noise."""
    crops = crop_for_recognition(resize_images(images, EMBEDDING_IMAGE_SIZE), points, jitter)
    embedding, mirrored_embedding = network(torch.cat([crops, crops.flip(3)])).chunk(2)
    return F.normalize(embedding + mirrored_embedding)
