"""A fixed latent code for every training face, so that the generator can learn by regression.

A face's descriptor concatenates its identity embedding, landmarks and thumbnail. Its code
concatenates the principal components of those three. Regression on codes gives clean faces in
minutes, where adversarial training from scratch needs many hours.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.losses.perceptual import get_face_weights
from extswap.networks.landmarks import LANDMARK_COUNT
from extswap_training.data.faces import FaceDataset

THUMBNAIL_SIZE = 16


def make_descriptors(identities: Tensor, points: Tensor, images: Tensor) -> Tensor:
    """[N, 512 + 158 + 768]: identity embedding, 2D landmarks and face-weighted thumbnail."""
    weights = get_face_weights(THUMBNAIL_SIZE, images.device)
    thumbnails = F.adaptive_avg_pool2d(images, THUMBNAIL_SIZE) * weights
    return torch.cat([identities, points[..., :2].flatten(1), thumbnails.flatten(1)], 1)


def make_dataset_descriptors(faces: FaceDataset, identities: Tensor) -> Tensor:
    return torch.cat(
        [
            make_descriptors(identities[indices], faces.points[indices], faces.get_images(indices))
            for indices in faces.split_indices()
        ]
    )


def _fit_principal_axes(features: Tensor, count: int) -> Tensor:
    """[D, count], half-whitened: strong components stay stronger, yet weak ones can be learned."""
    variances, axes = torch.linalg.eigh(features.T.double().cov())
    variances, axes = variances.flip(0)[:count], axes.flip(1)[:, :count]
    variances = variances.clamp_min(1e-6 * variances[0])
    return (axes * variances**-0.25 / variances.sqrt().sum().sqrt()).float()


def fit_code_basis(descriptors: Tensor, w_dim: int) -> Tensor:
    """[D + 1, w_dim]: the affine map from descriptors to codes of zero mean and unit RMS."""
    landmark_dim, thumbnail_dim = 2 * LANDMARK_COUNT, 3 * THUMBNAIL_SIZE**2
    identity_dim = descriptors.shape[1] - landmark_dim - thumbnail_dim
    groups = descriptors.split([identity_dim, landmark_dim, thumbnail_dim], 1)
    component_counts = (w_dim * 5 // 8, w_dim // 8, w_dim // 4)
    variance_fractions = (0.4, 0.3, 0.3)
    blocks = [
        _fit_principal_axes(group, count) * (fraction * w_dim) ** 0.5
        for group, count, fraction in zip(groups, component_counts, variance_fractions, strict=True)
    ]
    matrix = torch.block_diag(*blocks)
    return torch.cat([matrix, -descriptors.mean(0, keepdim=True) @ matrix])


def mix_identities(identities: Tensor, count: int) -> Tensor:
    """[count, D]: new identity embeddings, each between two random rows of `identities`."""
    first, second = identities[torch.randint(len(identities), [2, count])]
    return F.normalize(first + torch.rand_like(first[:, :1]) * second)


def fit_ridge_regression(inputs: Tensor, targets: Tensor) -> Tensor:
    """[D + 1, K]: the affine map that best predicts [N, K] `targets` from [N, D] `inputs`."""
    covariance = inputs.T.cov()
    ridge = 0.01 * covariance.diagonal().mean() * torch.eye(len(covariance), device=inputs.device)
    cross_covariance = inputs.T @ (targets - targets.mean(0)) / len(inputs)
    matrix = torch.linalg.solve(covariance + ridge, cross_covariance)
    return torch.cat([matrix, targets.mean(0) - inputs.mean(0, keepdim=True) @ matrix])


def apply_affine(inputs: Tensor, affine: Tensor) -> Tensor:
    """[..., D] -> [..., K]. The last row of the [D + 1, K] `affine` is the bias."""
    return inputs @ affine[:-1] + affine[-1]


def encode_faces(identities: Tensor, points: Tensor, images: Tensor, basis: Tensor) -> Tensor:
    """[N, w_dim]: the codes of faces with these identities and the pose and colors of `images`."""
    return apply_affine(make_descriptors(identities, points, images), basis)
