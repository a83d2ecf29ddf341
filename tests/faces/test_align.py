"""Warping between an image and an aligned crop."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from extswap.faces.align import paste_crop, warp_crop
from extswap.faces.geometry import (
    get_side_length,
    transform_points,
)
from extswap.images.decode import DecodedImage
from extswap.ops.images import warp_images
from support.transforms import ANY_TRANSFORM, INTERIOR_TRANSFORM


def make_coordinate_image():
    """Red is the column and green is the row."""
    x, y = np.meshgrid(np.arange(256), np.arange(256))
    return DecodedImage(Image.fromarray(np.dstack([x, y, x * 0]).astype(np.uint8)))


def get_sample_positions(transform, size):
    axis = (np.arange(size) + 0.5) / size
    return transform_points(transform, np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)).reshape(
        size, size, 2
    )


@given(INTERIOR_TRANSFORM, st.sampled_from([32, 128]))
def test_warp_crop_and_warp_images_sample_transformed_positions(transform, size):
    expected = get_sample_positions(transform, size) - 0.5
    error = warp_crop(make_coordinate_image(), transform, size)[..., :2] - expected
    assert np.abs(error).max() < 2
    # Rounding biases an image and its inverse alike, so the difference leaves only the geometry.
    inverse = DecodedImage(ImageOps.invert(make_coordinate_image().rgb))
    inverse_error = warp_crop(inverse, transform, size)[..., :2] - (255 - expected)
    assert np.abs((error - inverse_error).mean((0, 1)) / 2).max() < 0.55
    image = torch.tensor(np.asarray(make_coordinate_image().rgb)).permute(2, 0, 1)[None].float()
    unit_transform = torch.tensor(np.diag([1 / 256, 1 / 256, 1]) @ transform).float()[None]
    np.testing.assert_allclose(
        warp_images(image, unit_transform, size)[0, :2].permute(1, 2, 0), expected, atol=0.01
    )


@given(ANY_TRANSFORM)
def test_pasting_unedited_crop_preserves_image(transform):
    photo = make_coordinate_image()
    original = warp_crop(photo, transform, 64)
    paste_crop(photo, transform, original, original)
    assert photo.rgb.tobytes() == make_coordinate_image().rgb.tobytes()


@given(INTERIOR_TRANSFORM)
def test_pasted_edit_has_transformed_position_and_size(transform):
    photo = make_coordinate_image()
    original = warp_crop(photo, transform, 64)
    edited = original.copy()
    edited[8:24, 40:56, 2] = 200
    paste_crop(photo, transform, original, edited)
    rows, columns = np.nonzero(np.asarray(photo.rgb)[..., 2] > 100)
    expected = transform_points(transform, np.array([[0.75, 0.25]]))[0]
    np.testing.assert_allclose([columns.mean() + 0.5, rows.mean() + 0.5], expected, atol=0.6)
    assert abs(np.sqrt(len(rows)) - get_side_length(transform) / 4) < 1.1
