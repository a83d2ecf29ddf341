"""Painting shut eyes, and counting those that a swap keeps."""

import numpy as np
import pytest

from extswap.faces.geometry import EYES
from extswap_training.evaluation.shut_eyes import compute_kept_fraction, paint_shut_eyes

SKIN_COLOR = np.array([200, 150, 120], np.uint8)


def test_painting_covers_eye_with_skin_and_lash_line(face_points):
    pixels = np.tile(SKIN_COLOR, (256, 256, 1))
    pixels[117:123, 90:103] = (0, 0, 255)
    painted = paint_shut_eyes(pixels, face_points)
    assert (np.diff(painted[117:123, 90:103].astype(int)) < 0).all()  # red > green > blue
    assert painted[117, 96] == pytest.approx(0.9 * SKIN_COLOR, abs=1)
    assert (painted[122, 96] < 0.4 * SKIN_COLOR).all()


def test_painting_changes_only_the_eyes(noise_pixels, face_points):
    is_changed = (paint_shut_eyes(noise_pixels, face_points) != noise_pixels).any(2)
    is_changed[110:130, 78:114] = is_changed[110:130, 142:178] = False
    assert not is_changed.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("position", [100, 300])
def test_painting_accepts_degenerate_eyes(noise_pixels, face_points, position):
    face_points[EYES] = position
    assert paint_shut_eyes(noise_pixels, face_points).shape == noise_pixels.shape


def test_kept_fraction_counts_each_eye(noise_pixels, face_points):
    painted = paint_shut_eyes(noise_pixels, face_points)
    one_eye_open = np.hstack([painted[:, :128], noise_pixels[:, 128:]])
    results = painted, one_eye_open, noise_pixels
    assert [compute_kept_fraction(x, painted, face_points) for x in results] == [1, 0.5, 0]
