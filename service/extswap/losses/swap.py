"""ExtSwap's identity and landmark losses, evaluated on the blended result."""

from typing import NamedTuple

import torch
from torch import Tensor

from extswap.faces.color import composite_faces
from extswap.faces.embedding import EmbeddingNetwork, embed_faces
from extswap.losses.identity import compute_identity_loss
from extswap.losses.landmarks import compute_landmark_loss
from extswap.networks.landmarks import LandmarkOutput
from extswap.ops.images import make_jitter_transforms

LANDMARK_WEIGHT = 30.0  # relative to the identity loss


class SwapLosses(NamedTuple):
    identity: Tensor  # [N]
    landmarks: Tensor  # [N]
    embeddings: Tensor  # [N, D], of the blended results

    @property
    def total(self) -> Tensor:
        return self.identity + LANDMARK_WEIGHT * self.landmarks


def make_recognition_jitter(noise: Tensor) -> Tensor:
    """The default `jitter` of `compute_swap_losses`, from [N, 4] standard normal `noise`."""
    return make_jitter_transforms(noise, shift=0.015, zoom=0.04, degrees=3)


def compute_swap_losses(
    recogniser: EmbeddingNetwork,
    images: Tensor,
    landmarks: LandmarkOutput,
    *,
    source_embeddings: Tensor,
    target_images: Tensor,
    target_points: Tensor,
    target_visibility: Tensor,
    jitter: Tensor,
) -> SwapLosses:
    """The losses of generated `images`, whose `landmarks` the landmark network has predicted.

    `target_images` have the size of `images`. `jitter`, [N, 3, 3], perturbs the recogniser's crop,
    so that the identity loss cannot be minimized by an adversarial texture.
    """
    visibility = torch.minimum(target_visibility, landmarks.mask_logits.detach().sigmoid())
    blended = composite_faces(images, target_images, visibility)
    embeddings = embed_faces(recogniser, blended, landmarks.points, jitter)
    return SwapLosses(
        compute_identity_loss(embeddings, source_embeddings),
        compute_landmark_loss(landmarks.points, target_points),
        embeddings,
    )
