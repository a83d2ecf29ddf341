"""Detectors and region masks for glasses.

A swap must keep the target's glasses. Otherwise their arms stay in the photo without the frame.
"""

import torch
from torch import Tensor

from extswap.faces.geometry import EYES
from extswap.ops.images import blur_images, warp_images
from extswap_training.data.faces import FaceDataset
from extswap_training.data.regions import render_gaussians

NOSE_BRIDGE, OUTER_BROW_ENDS, OUTER_EYE_CORNERS = 27, [17, 26], [36, 45]
BRIDGE_CONTRAST_THRESHOLD = 0.053  # the minimum between the two modes of its histogram


def measure_bridge_contrast(images: Tensor, points: Tensor) -> Tensor:
    """[N]: the log contrast of horizontal edges on the nose bridge. Positive with glasses."""
    transforms = torch.diag(points.new_tensor([0.04, 0.11, 1])).repeat(len(points), 1, 1)
    transforms[:, :2, 2] = points[:, NOSE_BRIDGE, :2] - transforms.new_tensor([0.02, 0.04])
    rows = (warp_images(images.clamp(-1, 1), transforms, 14).mean((1, 3)) + 1.2).log()
    return (rows.diff(n=2).abs().mean(1) / BRIDGE_CONTRAST_THRESHOLD + 1e-6).log()


def estimate_glasses_probability(faces: FaceDataset) -> Tensor:
    """[len(faces)] in 0..1."""
    contrasts = [
        measure_bridge_contrast(faces.get_images(indices), faces.points[indices])
        for indices in faces.split_indices()
    ]
    return (5 * torch.cat(contrasts)).sigmoid()


def compute_edge_strength(images: Tensor) -> Tensor:
    """[N, 1, S, S]: the local RMS of fine detail, which is insensitive to small shifts."""
    gray = images.mean(1, keepdim=True)
    return (blur_images((gray - blur_images(gray, 0.012)).square(), 0.016) + 1e-4).sqrt()


def make_rim_mask(points: Tensor, size: int) -> Tensor:
    """[N, 1, size, size] in 0..1: where the rims of glasses would be, excluding eyes and brows."""
    eyes = torch.stack([points[:, eye, :2].mean(1) for eye in EYES], 1)
    lower_rims = eyes + points.new_tensor([0, 0.07])
    hinges = points[:, OUTER_EYE_CORNERS, :2] + points.new_tensor([[-0.05, 0], [0.05, 0]])
    centers = torch.cat([lower_rims, hinges, points[:, [NOSE_BRIDGE], :2]], 1)
    radii = points.new_tensor([[0.07, 0.025]] * 2 + [[0.03, 0.05]] * 2 + [[0.035, 0.035]])
    return render_gaussians(centers, radii, size)


def make_temple_mask(points: Tensor, size: int) -> Tensor:
    """[N, 1, size, size] in 0..1: the temples, beside the outer ends of the brows."""
    offsets = points.new_tensor([[-0.025, -0.025], [0.025, -0.025]])
    centers = points[:, OUTER_BROW_ENDS, :2] + offsets
    return (1.6 * render_gaussians(centers, points.new_tensor([0.045, 0.065]), size)).clamp(max=1)
