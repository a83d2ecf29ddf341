"""Eye and mouth matches."""

import numpy as np
import pytest

from extswap_training.evaluation.patch_match import compute_patch_matches


def compute_all_matches(result, target, points):
    matches = compute_patch_matches(result, target, points)
    return np.array([*matches.eyes, matches.mouth])


@pytest.mark.parametrize("shift", [(0, 0), (5, -5), (-5, 5)])
def test_match_ignores_contrast_and_shifts_up_to_5_px(noise_pixels, face_points, shift):
    result = np.roll(noise_pixels // 2 + 40, shift, (0, 1))
    assert compute_all_matches(result, noise_pixels, face_points) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("shift", [(6, 0), (0, -6)])
def test_match_is_low_for_larger_shifts(noise_pixels, face_points, shift):
    result = np.roll(noise_pixels, shift, (0, 1))
    assert compute_all_matches(result, noise_pixels, face_points).max() < 0.4


def test_each_match_depends_only_on_its_own_patch(noise_pixels, face_points):
    result = noise_pixels.copy()
    result[100:140, 70:120] = 128
    matches = compute_all_matches(result, noise_pixels, face_points)
    assert matches == pytest.approx([0, 1, 1], abs=1e-3)


def test_match_accepts_points_outside_the_image(noise_pixels, face_points):
    matches = compute_all_matches(noise_pixels, noise_pixels, face_points + np.array([-96, 66]))
    assert matches == pytest.approx(1, abs=1e-3)


def test_match_is_nan_for_uniform_target(noise_pixels, face_points):
    target = np.full_like(noise_pixels, 90)
    assert np.isnan(compute_all_matches(noise_pixels, target, face_points)).all()
