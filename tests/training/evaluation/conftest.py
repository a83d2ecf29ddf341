import numpy as np
import pytest

from extswap.faces.geometry import EYES, INNER_LIPS


@pytest.fixture
def face_points():
    """[68, 2] landmarks at 256 px, of which only the eyes and the inner lips are set."""
    points = np.zeros((68, 2), int)
    eye_outline = np.array([[-11, 0], [-4, -4], [4, -4], [11, 0], [4, 3], [-4, 3]])
    points[EYES] = eye_outline + np.array([[[96, 120]], [[160, 120]]])
    points[INNER_LIPS] = np.linspace((108, 184), (148, 192), len(INNER_LIPS))
    return points


@pytest.fixture
def noise_pixels():
    return np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
