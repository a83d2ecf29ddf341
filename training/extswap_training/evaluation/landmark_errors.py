"""Differences in pose and expression between two faces, from their landmarks."""

import numpy as np

from extswap.faces.geometry import BROWS, EYES, FOREHEAD, INNER_LIPS, LIPS, NOSE, FloatArray

UPPER_JAW = [0, 1, 2, 14, 15, 16]
EYE_CORNERS = [36, 39, 42, 45]
RIGID_LANDMARKS = UPPER_JAW + NOSE + EYE_CORNERS + FOREHEAD  # expressions do not move these
EXPRESSION_GROUPS = [BROWS[0] + EYES[0], BROWS[1] + EYES[1], LIPS + INNER_LIPS]


def _center_points(points: FloatArray) -> FloatArray:
    return points - points.mean(0)


def compute_mean_distance(first: FloatArray, second: FloatArray) -> float:
    """The mean Euclidean distance between corresponding [P, 2] points."""
    return float(np.linalg.norm(first - second, axis=1).mean())


def compute_pose_error(first: FloatArray, second: FloatArray) -> float:
    """The angle, in degrees, of the best rotation between two [79, 3] heads (Kabsch algorithm)."""
    first, second = (_center_points(points[RIGID_LANDMARKS]) for points in (first, second))
    u, _, vt = np.linalg.svd(first.T @ second)
    u[:, -1] *= np.sign(np.linalg.det(u @ vt))  # excludes reflections
    return float(np.degrees(np.arccos(np.clip((np.trace(u @ vt) - 1) / 2, -1, 1))))


def compute_expression_error(first: FloatArray, second: FloatArray) -> float:
    """The mean distance of [68, 2] points, after centering each brow and eye, and the mouth."""
    offsets = [_center_points(first[group] - second[group]) for group in EXPRESSION_GROUPS]
    return float(np.linalg.norm(np.concatenate(offsets), axis=1).mean())
