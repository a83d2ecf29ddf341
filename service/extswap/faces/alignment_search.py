"""Judges alignments by the landmark network's confidence, and proposes others to try.

An alignment is a crop transform with the [79, 3] landmarks that were predicted in that crop.
"""

import numpy as np

from extswap.faces.align import UNIT_SQUARE
from extswap.faces.detect import Detection
from extswap.faces.geometry import (
    FloatArray,
    get_ffhq_transform,
    get_five_points,
    get_side_length,
    make_similarity,
    transform_points,
)

MIN_CONFIDENCE = 0.99  # below this, a detection is not a face; hands score up to 0.95
RETRY_CONFIDENCE = 0.999  # below this, other orientations are tried
MAX_RESIDUAL = 0.06  # above this, the alignment passes did not converge
CROP_TO_BOX_RATIO = 1.55  # a typical FFHQ crop's side over its detection's size
MAX_SCALE_ERROR = 2.0  # the factor by which an alignment may deviate from that ratio


def compute_residual(points: FloatArray) -> float:
    """How far another pass would move the crop's corners at most, in units of its side."""
    corners = transform_points(get_ffhq_transform(get_five_points(points)), UNIT_SQUARE)
    return float(np.linalg.norm(corners - UNIT_SQUARE, axis=1).max())


def matches_detection(transform: FloatArray, points: FloatArray, detection: Detection) -> bool:
    """False if the alignment has left `detection`, as from a hand to the face beside it."""
    center = transform_points(transform, get_five_points(points)).mean(0)
    is_inside = ((detection.corners[0] <= center) & (center <= detection.corners[1])).all()
    scale = get_side_length(transform) / (CROP_TO_BOX_RATIO * detection.size)
    return bool(is_inside and 1 / MAX_SCALE_ERROR < scale < MAX_SCALE_ERROR)


def make_retry_transforms(transform: FloatArray, detection: Detection) -> FloatArray:
    """[5, 3, 3]: `transform`, then four crops of the detection's box, a quarter turn apart."""
    sides = CROP_TO_BOX_RATIO * detection.size * 1j ** np.arange(4)
    origins = complex(*detection.corners.mean(0)) - sides * (0.5 + 0.5j)
    return np.concatenate([transform[None], make_similarity(sides, origins)])


def get_quarter_turns(transform: FloatArray) -> int:
    """The counterclockwise rotation of the image that makes the crop most nearly upright."""
    return round(np.arctan2(transform[1, 0], transform[0, 0]) / (np.pi / 2)) % 4
