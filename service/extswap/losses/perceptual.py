"""Reconstruction losses on FFHQ-aligned images, weighted towards the face."""

import torch
from torch import Tensor

from extswap.faces.geometry import CROP_SIZE
from extswap.networks.landmarks import LandmarkNetwork
from extswap.ops.images import get_ellipse_radius, limit_image_size, resize_images

FEATURE_STAGE_COUNT = 4
FEATURE_WEIGHT = 0.75


def get_face_weights(size: int, device: torch.device) -> Tensor:
    """[size, size]: 1 over an FFHQ-aligned face, falling to 0.25 around it."""
    radius = get_ellipse_radius(size, device, center_y=0.6, radii=(0.29, 0.36))
    return 0.25 + 0.75 * torch.sigmoid(10 * (1 - radius))


def normalize_features(maps: Tensor) -> Tensor:
    """Unit RMS over the channels at each position, as in LPIPS, so all layers weigh equally."""
    return maps * (maps.square().mean(1, keepdim=True) + 1e-3).rsqrt()


def compute_weighted_mse(images: Tensor, targets: Tensor) -> Tensor:
    """[N], from two [N, C, S, S]: the mean squared error under `get_face_weights`."""
    weights = get_face_weights(images.shape[-1], images.device)
    return ((images - targets).square() * weights).mean((1, 2, 3)) / weights.mean()


def compute_perceptual_loss(network: LandmarkNetwork, images: Tensor, targets: Tensor) -> Tensor:
    """[N]: the weighted squared error in pixels and in the landmark network's features."""
    images = limit_image_size(images, CROP_SIZE)
    targets = resize_images(targets, images.shape[-1])
    features, target_features = (
        map(normalize_features, network.extract_features(x, FEATURE_STAGE_COUNT))
        for x in (images, targets)
    )
    feature_loss = torch.stack(list(map(compute_weighted_mse, features, target_features))).mean(0)
    return compute_weighted_mse(images, targets) + FEATURE_WEIGHT * feature_loss
