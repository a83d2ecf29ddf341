"""Blending: the changed region, color, grain, sharpness and occlusion."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from extswap.faces.geometry import JAW
from support.images import (
    add_noise,
    encode_bytes,
    get_changed_mask,
    get_pixels,
)
from support.pipelines import get_landmarks


@pytest.fixture(params=["fusion", "alpha"])
def model(request, library):
    """The starter, with and without its fusion network."""
    return library if request.param == "fusion" else request.getfixturevalue("fusionless_library")


def get_cheek_mask(library, data, size=256):
    points = get_landmarks(library, data)
    mask = np.zeros((size, size), np.uint8)
    for corner in (points[[41, 31, 3]], points[[46, 35, 13]]):
        cv2.circle(mask, corner.mean(0).astype(int).tolist(), size // 32, 1, -1)
    return mask > 0


def test_only_face_pixels_change(interface, library, source, target):
    mask = get_changed_mask(interface.swap(source, target, format="png"), target)
    points = get_landmarks(library, target)
    outline = np.vstack([points[JAW], points[17:27] - [0, 48], points[[0, 16]] - [0, 48]])
    face = cv2.fillConvexPoly(np.zeros((256, 256), np.uint8), cv2.convexHull(np.int32(outline)), 1)
    assert not mask[cv2.dilate(face, np.ones((13, 13))) == 0].any()
    assert mask[get_cheek_mask(library, target)].mean() > 0.9


@pytest.mark.parametrize(
    "light",
    [
        np.array([0.45, 0.36, 0.32]),
        np.array([1.15, 1.2, 1.25]),
        np.linspace(0.15, 1.4, 256)[:, None],
    ],
    ids=["dark", "light", "side"],
)
def test_skin_matches_target_color_without_seam(model, source, target, light):
    relit_target = encode_bytes(
        Image.fromarray((get_pixels(target) * light).clip(0, 255).astype(np.uint8))
    )
    result = model.swap(source, relit_target, format="png").data
    change, skin = (
        get_pixels(result) - get_pixels(relit_target),
        get_cheek_mask(model, relit_target),
    )
    mask = cv2.morphologyEx(
        np.uint8(get_changed_mask(result, relit_target)), cv2.MORPH_CLOSE, np.ones((9, 9))
    )
    for half in (slice(0, 128), slice(128, 256)):
        assert np.abs(change[:, half][mask[:, half] > 0].mean(0)).max() < 4
        assert np.abs(change[:, half][skin[:, half]].mean(0)).max() < 20  # cheeks differ in shape
    border = mask - cv2.erode(mask, np.ones((5, 5)))
    assert np.abs(change[border > 0]).mean() < 2.5


def test_grayscale_target_stays_grayscale(model, source, portraits):
    result = get_pixels(
        model.swap(source, encode_bytes(portraits[1].convert("L")), format="png").data
    )
    assert np.ptp(result, axis=2).max() <= 2


@pytest.mark.parametrize("size", [256, 1024])
def test_grain_matches_target(model, source, portraits, size):
    def measure_grain(data, skin):
        image = get_pixels(data).mean(2)
        return (image - cv2.GaussianBlur(image, (0, 0), 1))[skin].std()

    noisy = encode_bytes(add_noise(portraits[1].resize((size, size)), sigma=7))
    result, skin = (
        model.swap(source, noisy, format="png").data,
        get_cheek_mask(model, noisy, size),
    )
    assert measure_grain(result, skin) == pytest.approx(measure_grain(noisy, skin), rel=0.3)


def test_sharpness_matches_blurred_target(model, source, portraits):
    def measure_sharpness(image):
        return np.abs(cv2.Laplacian(get_pixels(image)[100:210, 85:170].mean(2), -1, ksize=5)).mean()

    ratios = []
    for portrait in portraits[1:]:
        blurred = portrait.filter(ImageFilter.GaussianBlur(3))
        result = model.swap(source, encode_bytes(blurred), format="png").data
        ratios.append(measure_sharpness(result) / measure_sharpness(blurred))
    assert np.median(ratios) == pytest.approx(1, rel=0.35) and max(ratios) < 1.7


@pytest.mark.parametrize("occluder", ["microphone", "fringe"])
def test_occluder_is_preserved(interface, source, portraits, occluder):
    occluder_mask = Image.new("L", (256, 256))
    if occluder == "microphone":
        ImageDraw.Draw(occluder_mask).ellipse((130, 180, 182, 232), 255)
        ImageDraw.Draw(occluder_mask).line((160, 210, 200, 270), 255, 22)
    else:
        ImageDraw.Draw(occluder_mask).chord((55, 20, 200, 190), 175, 352, 255)
    texture = add_noise(Image.new("RGB", (256, 256), (48, 36, 30)), sigma=8)
    occluded = encode_bytes(Image.composite(texture, portraits[1], occluder_mask))
    change = np.abs(
        get_pixels(interface.swap(source, occluded, format="png")) - get_pixels(occluded)
    )
    assert change[np.asarray(occluder_mask.filter(ImageFilter.MinFilter(7))) > 0].max() <= 10
