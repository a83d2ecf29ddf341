"""Keeps an edit of one face off the faces that overlap it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.faces.geometry import FloatArray
from extswap.ops.images import warp_images

MARGIN_PX = 2  # of a visibility mask: exceeds the distance by which compositing feathers outwards
VISIBLE_THRESHOLD = 0.3


def exclude_other_faces(
    visibility: Tensor, transform: FloatArray, others: Sequence[tuple[Tensor, FloatArray]]
) -> Tensor:
    """Remove the `others`, each a visibility mask and its crop transform, from `visibility`."""
    for other_visibility, other_transform in others:
        mask = F.pad(other_visibility[None, :, 1:-1, 1:-1], [1] * 4)  # zero beyond its own crop
        to_other = torch.from_numpy(np.linalg.inv(other_transform) @ transform).float()
        covered = warp_images(mask, to_other[None], visibility.shape[-1])[0] > VISIBLE_THRESHOLD
        visibility = visibility * (
            1 - F.max_pool2d(covered.float(), 2 * MARGIN_PX + 1, 1, MARGIN_PX)
        )
    return visibility
