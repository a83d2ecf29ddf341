"""Crop transforms from landmarks."""

import numpy as np
from hypothesis import given

from extswap.faces.geometry import (
    ARCFACE_TEMPLATE,
    get_arcface_transform,
    get_ffhq_transform,
    transform_points,
)
from support.transforms import ANY_TRANSFORM


@given(ANY_TRANSFORM)
def test_arcface_transform_recovers_template_transform(transform):
    np.testing.assert_allclose(
        get_arcface_transform(transform_points(transform, ARCFACE_TEMPLATE)), transform, atol=1e-6
    )


@given(ANY_TRANSFORM)
def test_ffhq_transform_is_equivariant(transform):
    actual = get_ffhq_transform(transform_points(transform, ARCFACE_TEMPLATE))
    np.testing.assert_allclose(actual, transform @ get_ffhq_transform(ARCFACE_TEMPLATE), atol=1e-6)


def test_ffhq_crop_is_four_eye_distances_wide():
    five_points = np.array([[96, 120], [160, 120], [128, 150], [100, 180], [156, 180]], float)
    np.testing.assert_allclose(
        get_ffhq_transform(five_points), [[256, 0, 0], [0, 256, -2], [0, 0, 1]], atol=1e-9
    )
