"""Pose and expression errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extswap_training.evaluation.landmark_errors import (
    compute_expression_error,
    compute_pose_error,
)

HEAD_POINTS = np.random.default_rng(0).normal(0, 30, (79, 3))


@given(st.floats(0, 170), st.floats(0.5, 2))
def test_pose_error_is_rotation_angle_at_any_scale_and_offset(degrees, scale):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rotated = scale * HEAD_POINTS @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) + 7
    assert compute_pose_error(rotated, HEAD_POINTS) == pytest.approx(degrees, abs=0.01)


def test_expression_error_measures_mouth_opening_but_not_translation():
    points = HEAD_POINTS[:68, :2]
    translated, opened = points.copy(), points.copy()
    translated[48:] += 5
    opened[55:60, 1] += 8
    assert compute_expression_error(translated, points) < 1e-9
    assert compute_expression_error(opened, points) > 1
