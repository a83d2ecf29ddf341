"""What the fusion network keeps of the target, and the geometry around the network."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from extswap.faces.editing import apply_face_edit
from extswap.faces.fusion import (
    WINDOW_LEFT,
    WINDOW_TOP,
    FaceEdit,
    compute_alignment_flow,
    crop_window,
    paste_window,
)
from extswap.faces.geometry import EYES, INNER_LIPS
from extswap.images.decode import DecodedImage
from extswap.ops.images import apply_flow
from support.images import encode_bytes, get_changed_mask, get_pixels
from support.pipelines import get_landmarks


def measure_match(result, target, points, max_shift=5):
    """The best normalized correlation of the target's patch around `points` with the result."""
    (left, top), (right, bottom) = np.int32([points.min(0) - 1, points.max(0) + 2])
    result, target = (np.float32(get_pixels(image).mean(2)) for image in (result, target))
    region = result[top - max_shift : bottom + max_shift, left - max_shift : right + max_shift]
    return cv2.matchTemplate(region, target[top:bottom, left:right], cv2.TM_CCOEFF_NORMED).max()


def make_edit(delta=0.0, flow=(0.0, 0.0), detail_weight=1.0):
    ones = torch.ones(1, 1, 192, 192)
    flow = torch.tensor(flow)[:, None, None] * ones
    return FaceEdit(delta * ones.expand(-1, 3, -1, -1), flow, detail_weight * ones, ones)


def test_eyes_and_mouth_match_target(library, fusionless_library, source, portraits):
    def measure_mean_matches(model):
        matches = []
        for target in map(encode_bytes, portraits[1:5]):
            result, points = model.swap(source, target).data, get_landmarks(library, target)
            matches.append([measure_match(result, target, points[p]) for p in (*EYES, INNER_LIPS)])
        return np.mean(matches, 0)

    fused, blended = measure_mean_matches(library), measure_mean_matches(fusionless_library)
    assert fused.min() > 0.88
    assert (fused > blended + 0.05).all()


def test_shut_eyes_stay_shut(library, source, portraits, target):
    image, points = portraits[1].convert("RGB"), get_landmarks(library, target)
    draw = ImageDraw.Draw(image)
    for eye in EYES:
        (left, _), (right, _), y = points[eye[0]], points[eye[3]], points[eye].mean(0)[1]
        skin = image.getpixel((int(left + right) // 2, int(y) + 14))
        draw.ellipse((left - 4, y - 8, right + 4, y + 7), skin)
        draw.arc((left - 2, y - 6, right + 2, y + 3), 10, 170, (50, 35, 30), 2)
    result = library.swap(source, encode_bytes(image), format="png").data
    assert min(measure_match(result, image, points[eye]) for eye in EYES) > 0.8


def test_zero_strength_returns_target(interface, source, target):
    result = interface.swap(source, target, strength=0, format="png")
    assert not get_changed_mask(result, target).any()


def test_gray_face_stays_gray_beside_color(library, source, portraits):
    image = portraits[1].convert("L").convert("RGB")
    ImageDraw.Draw(image).rectangle((40, 232, 216, 256), (30, 60, 200))
    result = get_pixels(library.swap(source, encode_bytes(image), format="png").data)
    assert np.ptp(result[:232], axis=2).max() <= 2


def test_eye_detail_above_network_resolution_is_kept(library, source, portraits):
    checkerboard = 24 * (np.indices((1024, 1024)) // 2).sum(0)[..., None] % 48 - 12
    plain = get_pixels(portraits[1].resize((1024, 1024), Image.Resampling.BICUBIC))
    eye = get_landmarks(library, encode_bytes(portraits[1]))[EYES[0]] * 4
    mask = cv2.fillConvexPoly(np.zeros((1024, 1024), np.uint8), np.int32(eye), 1) > 0
    target = Image.fromarray(np.uint8((plain + mask[..., None] * checkerboard).clip(0, 255)))
    result = library.swap(source, encode_bytes(target), format="png").data

    def measure_detail(image):
        gray = get_pixels(image).mean(2)
        return (gray - cv2.GaussianBlur(gray, (0, 0), 1.5))[mask].std()

    assert measure_detail(result) > 0.7 * measure_detail(target)


def test_aligned_output_is_independent_of_fusion(library, fusionless_library, source, target):
    fused, plain = (x.swap(source, target, output="aligned") for x in (library, fusionless_library))
    assert fused.data == plain.data


def test_paste_window_replaces_only_window():
    images, windows = torch.randn(2, 3, 256, 256), torch.randn(2, 3, 192, 192)
    pasted = paste_window(images, windows)
    torch.testing.assert_close(crop_window(pasted), windows)
    assert (pasted != images).sum() <= windows.numel()


@given(st.integers(-5, 5), st.integers(-5, 5))
def test_alignment_flow_moves_target_part_onto_draft_part(shift_x, shift_y):
    draft_points = torch.full([1, 79, 2], 0.5)
    target_points = draft_points + torch.tensor([shift_x, shift_y]) / 256
    target = torch.zeros(1, 1, 256, 256)
    target[..., 128 + shift_y, 128 + shift_x] = 1
    flow = compute_alignment_flow(target_points, draft_points, torch.ones(1, 1, 64, 64))
    moved = apply_flow(crop_window(target), flow)
    assert moved[0, 0, 128 - WINDOW_TOP, 128 - WINDOW_LEFT] > 0.95


@pytest.mark.parametrize("size", [64, 256, 1024])
def test_edit_applies_within_window_at_any_size(size):
    image = DecodedImage(Image.new("RGB", (size, size), (100, 100, 100)))
    apply_face_edit(image, np.diag([size, size, 1.0]), make_edit(delta=0.2), row=0)
    rows, columns = np.nonzero(get_pixels(image.rgb)[..., 0] > 112)
    bounds = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert (bounds * 256 / size).tolist() == [32, 56, 224, 248]


def test_alignment_flow_moves_full_resolution_detail():
    pixels = np.full((1024, 1024, 3), 100, np.uint8)
    pixels[500, 500] = 200
    image = DecodedImage(Image.fromarray(pixels))
    apply_face_edit(image, np.diag([1024, 1024, 1.0]), make_edit(flow=(2.0, -3.0)), row=0)
    result = get_pixels(image.rgb)[..., 0]
    assert result[512, 492] > 180
    assert result[500, 500] < 120
