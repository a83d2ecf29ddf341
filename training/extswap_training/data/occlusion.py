"""Labels for the visible region of a face, and synthetic occluders."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from extswap.faces.geometry import BROWS, EYES, JAW, LIPS, OUTLINE
from extswap.ops.images import get_pixel_centers, warp_images
from extswap_training.data.augment import (
    augment_lighting,
    sample_bernoulli,
    sample_jitter,
    sample_normal,
    sample_smooth_noise,
    sample_uniform,
)
from extswap_training.data.regions import fill_polygon


class Occluder(NamedTuple):
    texture: Tensor  # [N, 3, S, S]
    signed_distance: Tensor  # [N, 1, S, S], in units of the side, positive inside


def _compute_skin_similarity(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[R, R] in 0..1: how close each pixel is to the cheeks' median Lab color."""
    size = len(pixels)
    lab = cv2.cvtColor(cv2.GaussianBlur(pixels, (0, 0), size / 160), cv2.COLOR_RGB2LAB)
    cheeks = fill_polygon((points[[2, 40, 27, 47, 14, 35, 31]] * 3 + points[29]) / 4, size) > 0
    cheeks[size // 2, size // 2] = True
    skin_color = np.median(lab[cheeks], 0)
    darkening = np.maximum(skin_color[0] - lab[..., 0], 0) / (0.38 * skin_color[0] + 1)
    chroma_distance = np.linalg.norm(lab[..., 1:] - skin_color[1:], axis=2) / 17
    return np.clip(3.5 - 3 * np.hypot(darkening, chroma_distance), 0, 1).astype(np.float32)


def make_visibility_label(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[R, R] uint8: the face's outline, excluding hair over the forehead and the sides.

    Hair is whatever differs from the cheeks in color, so the label is noisy. A network trained on
    thousands of these labels predicts a better mask than the heuristic does.
    """
    size = len(pixels)
    points = points[:, :2] * size
    skin = _compute_skin_similarity(pixels, points)

    # Brows and eye sockets are dark, but count as face wherever the forehead above them is skin.
    sockets = sum(
        fill_polygon(cv2.convexHull(points[brow + eye])[:, 0], size)
        for brow, eye in zip(BROWS, EYES, strict=True)
    )
    sockets = cv2.dilate(np.asarray(sockets), np.ones((size // 20 | 1,) * 2, np.uint8))
    skin_above = np.maximum(np.roll(skin, size // 16, 0), np.roll(skin, size // 10, 0))
    cheekbones = (points[[1, 15]] * 3 + points[29]) / 4
    inner_points = np.concatenate([points[EYES[0] + EYES[1] + LIPS + JAW[3:14]], cheekbones])
    inner_face = fill_polygon(cv2.convexHull(inner_points)[:, 0], size)
    label = np.maximum.reduce([skin, np.minimum(sockets, skin_above), inner_face])
    label = cv2.morphologyEx(label, cv2.MORPH_CLOSE, np.ones((size // 26 | 1,) * 2, np.uint8))
    return (255 * label * fill_polygon(points[OUTLINE], size)).astype(np.uint8)


def _compute_capsule_distance(start: Tensor, end: Tensor, radius: Tensor, size: int) -> Tensor:
    """[N, 1, size, size]: the signed distance to the union of K capsules, positive inside."""
    axis = get_pixel_centers(size, start.device)
    x, y = axis - start[..., 0, None, None], axis[:, None] - start[..., 1, None, None]
    dx, dy = (end - start)[..., None, None].unbind(2)
    t = ((x * dx + y * dy) / (dx**2 + dy**2 + 1e-6)).clamp(0, 1)
    distance = radius[..., None, None] - ((x - t * dx) ** 2 + (y - t * dy) ** 2).sqrt()
    return distance.amax(1, keepdim=True)


def _get_direction(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -1)


def _sample_texture(images: Tensor, x: float, y: float, side: float) -> Tensor:
    """A random patch of each image around (x, y), upsampled to the image's size."""
    transforms = sample_jitter(images, shift=0.1, zoom=0.2, degrees=40)
    transforms[:, :2] *= side
    transforms[:, :2, 2] += images.new_tensor([x, y]) - side / 2
    return warp_images(images, transforms, images.shape[-1])


def _sample_hand(images: Tensor) -> Occluder:
    """Four shaded fingers and a palm, textured with the face's own skin."""
    angle = 1.57 + 0.9 * sample_normal(images, 1)
    direction, sideways = _get_direction(angle), _get_direction(angle + 1.57)
    finger_offsets = torch.linspace(-1.5, 1.5, 4, device=images.device)
    origin = images.new_tensor([0.5, 0.66]) + 0.14 * sample_normal(images, 1, 2)
    width = 0.026 + 0.018 * sample_uniform(images, 1)
    knuckles = origin + 0.26 * direction + (1.9 * width * finger_offsets)[..., None] * sideways
    finger_angles = angle + 0.3 * sample_uniform(images, 1) * -finger_offsets
    tips = knuckles - (0.16 + 0.14 * sample_uniform(images, 4, 1)) * _get_direction(finger_angles)
    palm = origin + 0.36 * direction
    start, end = torch.cat([knuckles, palm], 1), torch.cat([tips, palm + direction], 1)
    radius = torch.cat([width.expand(-1, 4), 3.9 * width], 1)
    distance = _compute_capsule_distance(start, end, radius, images.shape[-1])
    edge_darkening = 0.15 + 0.4 * sample_uniform(images, 1, 1, 1)
    shading = 1 - edge_darkening * (-distance.clamp_min(0) / 0.012).exp()
    skin = augment_lighting(_sample_texture(images, 0.37, 0.6, 0.07), amount=0.5)
    return Occluder((skin + 1) * shading - 1, distance)


def _sample_handheld_object(images: Tensor) -> Occluder:
    """A microphone-like shape: black, a solid color, or textured from another image."""
    tip = images.new_tensor([0.5, 0.68]) + 0.14 * sample_normal(images, 1, 2)
    direction = _get_direction(1.57 + 1.2 * sample_normal(images, 1))
    end = torch.cat([tip + 0.15 * sample_uniform(images, 1, 1) * direction, tip + direction], 1)
    scale = 0.03 + 0.1 * sample_uniform(images, 1)
    radius = scale * (sample_uniform(images, 2) * 0.8 + 0.2).sort(1, descending=True).values
    distance = _compute_capsule_distance(tip.expand(-1, 2, -1), end, radius, images.shape[-1])
    texture = _sample_texture(images.roll(1, 0), 0.13, 0.75, 0.3)
    color = 2 * sample_uniform(images, 3, 1, 1) - 1
    color = torch.lerp(color, -images.new_ones([]), sample_bernoulli(images, 0.5))
    return Occluder(torch.lerp(texture, color, 0.8 * sample_bernoulli(images, 0.6)), distance)


def _sample_bangs(images: Tensor) -> Occluder:
    """The face's own hair, stretched over the forehead down to an uneven, slanted edge."""
    size = images.shape[-1]
    transforms = sample_jitter(images, shift=0.02, zoom=0.05, degrees=2)
    transforms[:, 1] *= 0.2
    transforms[:, 1, 2] += 0.06
    transforms[:, 0] *= 0.6
    transforms[:, 0, 2] += 0.2
    axis = get_pixel_centers(size, images.device)
    edge_y = 0.38 + 0.05 * sample_normal(images, 1, 1, 1)
    edge_y = edge_y + 0.4 * sample_normal(images, 1, 1, 1) * (axis - 0.5)
    edge_y = edge_y + 0.02 * sample_smooth_noise(images, 1, 24, size)[:, :, :1]
    head_distance = 0.36 - torch.hypot(axis - 0.5, axis[:, None] - 0.46)
    distance = torch.minimum(edge_y - axis[:, None], head_distance)
    return Occluder(warp_images(images, transforms, size), distance)


def _get_alpha(occluder: Occluder) -> Tensor:
    return (occluder.signed_distance * occluder.texture.shape[-1] / 1.5 + 0.5).clamp(0, 1)


def render_non_faces(images: Tensor) -> Tensor:
    """Patches of background, hair or neck from aligned `images`. 60% get a hand at any angle."""
    size = images.shape[-1]
    transforms = sample_jitter(images, shift=0, zoom=0.3, degrees=180)
    transforms[:, :2] *= 0.25
    direction = _get_direction(2 * torch.pi * sample_uniform(images))
    border = direction / direction.abs().amax(1, keepdim=True)  # on the square of -1..1
    transforms[:, :2, 2] += 0.375 + 0.38 * border
    hand = _sample_hand(images)
    hand_transforms = sample_jitter(images, shift=0.08, zoom=0.25, degrees=180)
    hand_transforms[:, 1, 2] += 0.25  # `_sample_hand` is centered below the middle
    layers = warp_images(torch.cat([hand.texture, _get_alpha(hand)], 1), hand_transforms, size)
    alpha = layers[:, 3:] * sample_bernoulli(images, 0.6)
    return torch.lerp(warp_images(images.roll(1, 0), transforms, size), layers[:, :3], alpha)


def add_occlusions(images: Tensor) -> tuple[Tensor, Tensor]:
    """Occlude the first 3/8 of the batch. Returns the images and the [N, 1, S, S] alpha."""
    images, alpha = images.clone(), torch.zeros_like(images[:, :1])
    group_size = len(images) // 8
    for index, sample_occluder in enumerate((_sample_hand, _sample_handheld_object, _sample_bangs)):
        group = slice(index * group_size, (index + 1) * group_size)
        occluder = sample_occluder(images[group])
        alpha[group] = _get_alpha(occluder)
        images[group] = torch.lerp(images[group], occluder.texture, alpha[group])
    return images, alpha
