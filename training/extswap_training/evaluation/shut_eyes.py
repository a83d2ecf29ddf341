"""Synthetic shut eyes, since datasets have too few real ones to measure whether swaps keep them."""

import numpy as np
from numpy.typing import NDArray

from extswap.faces.geometry import EYES, FloatArray
from extswap.images.decode import Pixels
from extswap_training.evaluation.patch_match import compute_patch_matches

KEPT_MATCH_THRESHOLD = 0.8
MIN_EYE_HALF_WIDTH_PX = 3

# Lengths are in units of half the distance between the eye's corners.
LID_RADII = (1.45, 0.7)
LID_FEATHER = 0.25  # as a fraction of the radii
SKIN_SAMPLE_OFFSET = 1.0  # below the eye's center
SKIN_SAMPLE_RADIUS = 0.4
LASH_SAG = 0.2
LASH_THICKNESS = 0.1
LASH_HALF_LENGTH = 1.15

LID_BRIGHTNESS = 0.9  # relative to the cheek
LASH_OPACITY = 0.7


def _get_eye_coordinates(shape: tuple[int, ...], eye: NDArray) -> tuple[FloatArray, FloatArray]:
    """Each pixel's [H, W, 1] x and y, where the corners of the [6, 2] `eye` are at (+-1, 0)."""
    left_corner, right_corner = complex(*eye[0]), complex(*eye[3])
    half_axis = (right_corner - left_corner) / 2
    if abs(half_axis) < MIN_EYE_HALF_WIDTH_PX:
        half_axis = MIN_EYE_HALF_WIDTH_PX
    rows, columns = np.indices(shape[:2])[..., None]
    coordinates = (columns + 1j * rows - (left_corner + right_corner) / 2) / half_axis
    return coordinates.real, coordinates.imag


def _paint_shut_eye(image: FloatArray, eye: NDArray) -> FloatArray:
    x, y = _get_eye_coordinates(image.shape, eye)
    sample_distances = np.hypot(x, y - SKIN_SAMPLE_OFFSET)[..., 0]
    skin_color = np.median(image[sample_distances < sample_distances.min() + SKIN_SAMPLE_RADIUS], 0)
    lid_alpha = ((1 - np.hypot(x / LID_RADII[0], y / LID_RADII[1])) / LID_FEATHER).clip(0, 1)
    image = image + lid_alpha * (LID_BRIGHTNESS * skin_color - image)
    lash_profile = np.exp(-np.square((y - LASH_SAG * (1 - x**2)) / LASH_THICKNESS))
    lash_taper = ((LASH_HALF_LENGTH - abs(x)) / LID_FEATHER).clip(0, 1)
    return image * (1 - LASH_OPACITY * lash_profile * lash_taper)


def paint_shut_eyes(pixels: Pixels, points: NDArray) -> Pixels:
    """Cover each eye of dlib's [68, 2] `points` with a skin-colored lid and a lash line."""
    image: FloatArray = pixels.astype(float)
    for eye in EYES:
        image = _paint_shut_eye(image, points[eye])
    return image.round().astype(np.uint8)


def compute_kept_fraction(result: Pixels, painted_target: Pixels, points: NDArray) -> float:
    """The fraction of the two painted eyes that `result` keeps."""
    matches = compute_patch_matches(result, painted_target, points).eyes
    return sum(match > KEPT_MATCH_THRESHOLD for match in matches) / len(matches)
