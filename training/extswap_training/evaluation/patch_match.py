"""How well a swap keeps the target's eyes and mouth, by template matching."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from extswap.faces.geometry import EYES, INNER_LIPS
from extswap.images.decode import Pixels

PATCH_MARGIN_PX = 1
MAX_SHIFT_PX = 5


class PatchMatches(NamedTuple):
    """Normalized correlations in -1..1. NaN if the target's patch is uniform."""

    eyes: list[float]  # image-left first
    mouth: float


def _crop_gray_patch(pixels: Pixels, points: NDArray, margin: int) -> NDArray:
    """The bounding box of `points` plus `margin` px. The image's border is replicated."""
    (left, top), (right, bottom) = points.min(0) - margin, points.max(0) + margin
    rows = np.arange(top, bottom + 1).clip(0, pixels.shape[0] - 1)
    columns = np.arange(left, right + 1).clip(0, pixels.shape[1] - 1)
    return cv2.cvtColor(pixels[np.ix_(rows, columns)], cv2.COLOR_RGB2GRAY)


def _match_patch(result: Pixels, target: Pixels, points: NDArray) -> float:
    template = _crop_gray_patch(target, points, PATCH_MARGIN_PX)
    if template.min() == template.max():  # OpenCV would report a perfect match
        return math.nan
    search_region = _crop_gray_patch(result, points, PATCH_MARGIN_PX + MAX_SHIFT_PX)
    return float(cv2.matchTemplate(search_region, template, cv2.TM_CCOEFF_NORMED).max())


def compute_patch_matches(result: Pixels, target: Pixels, target_points: NDArray) -> PatchMatches:
    """The best correlation of each of the target's patches with `result`, over small shifts.

    The images are [256, 256, 3], and `target_points` are dlib's [68, 2] pixel indices.
    """
    return PatchMatches(
        eyes=[_match_patch(result, target, target_points[eye]) for eye in EYES],
        mouth=_match_patch(result, target, target_points[INNER_LIPS]),
    )
