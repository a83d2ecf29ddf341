"""What the landmark network's confidence decides: orientation, rejection and the yaw limit."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from extswap import ExtSwap
from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle, save_bundle
from extswap.errors import NoFace
from extswap.faces import detect
from extswap.faces.geometry import ARCFACE_TEMPLATE
from extswap.images.decode import DecodedImage
from extswap.networks.landmarks import LandmarkConfig, LandmarkNetwork
from extswap.pipelines import inputs
from extswap.schemas.requests import SwapRequest
from support.images import (
    encode_bytes,
    get_changed_mask,
    get_mean_difference,
    get_pixels,
    make_scene,
    open_bytes,
)
from support.pipelines import get_landmarks, run_batch

HAND_CORNERS = np.array([[20.0, 20.0], [300.0, 340.0]])


@pytest.fixture(scope="module")
def headless_library(tmp_path_factory):
    """The starter with a landmark network that has no confidence head, as in earlier releases."""
    network = LandmarkNetwork(LandmarkConfig())
    network.load_state_dict(Bundle(STARTER_DIRECTORY).load("landmarks").state_dict(), strict=False)
    bundle = save_bundle(tmp_path_factory.mktemp("b"), {"landmarks": network}, name="", licence="")
    assert "has_confidence" not in bundle.manifest.networks.landmarks.config
    return ExtSwap(bundle.directory, device="cpu")


@pytest.fixture
def make_hand_scene(monkeypatch):
    """A function like `make_scene` that adds a hand, which is the largest detection in the scene.

    YuNet does not detect a drawn hand, so the detection is injected into each pyramid level.
    """
    size, detect_level = (1200, 800), detect._detect_level
    points = HAND_CORNERS[0] + ARCFACE_TEMPLATE * np.ptp(HAND_CORNERS, axis=0)
    hand = detect.Detection(0.79, HAND_CORNERS, points, quarter_turns=0)
    monkeypatch.setattr(
        detect,
        "_detect_level",
        lambda yunet, image, scale: (
            detect_level(yunet, image, scale) + [hand] * (image.rgb.size == size)
        ),
    )

    def draw_scene(*placements):
        scene, skin = make_scene(size, *placements), (214, 160, 130)
        draw = ImageDraw.Draw(scene)
        for left in range(50, 270, 56):
            draw.rounded_rectangle((left, 30, left + 46, 230), 23, skin)
        draw.rounded_rectangle((50, 170, 264, 330), 50, skin)
        return encode_bytes(scene)

    return draw_scene


def count_landmark_rows(model, function):
    """The number of images that the landmark network receives during `function()`."""
    counts, network = [], model.runner.components.landmarks
    with network.register_forward_pre_hook(lambda _, images: counts.append(len(images[0]))):
        function()
    return sum(counts)


@pytest.mark.parametrize("degrees", [120, 135, 150, -120, -135, -150])
def test_rolled_face_is_swapped_like_an_upright_one(library, source, portraits, degrees):
    upright = make_scene((384, 384), (portraits[1], 256, 64, 64))
    rolled = upright.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=(120, 130, 125))
    expected, actual = (
        open_bytes(library.swap(source, encode_bytes(x), format="png").data)
        for x in (upright, rolled)
    )
    box = library.detect(encode_bytes(upright))[0].box
    actual = actual.rotate(-degrees, Image.Resampling.BICUBIC).crop(box)
    swap_difference = get_mean_difference(expected.crop(box), upright.crop(box))
    assert get_mean_difference(actual, expected.crop(box)) < 0.5 * swap_difference

    analyzer = library.runner.analyzer  # content screening rotates the image by `quarter_turns`
    (face,) = analyzer.align_faces(analyzer.find_faces(DecodedImage(rolled)))
    assert abs((degrees + 90 * face.detection.quarter_turns + 180) % 360 - 180) <= 65


def test_lettering_across_a_face_is_kept(library, source, portraits):
    scene, glyphs = portraits[1].resize((512, 512)), Image.new("L", (512, 512))
    ImageDraw.Draw(glyphs).text((256, 320), "HELLO 2027", 255, ImageFont.load_default(48), "mm")
    scene.paste("white", mask=glyphs)
    result = library.swap(source, encode_bytes(scene), format="png").data
    is_kept = np.abs(get_pixels(result) - get_pixels(scene)).max(2) <= 20
    assert is_kept[np.asarray(glyphs) > 127].mean() >= 0.8
    assert get_changed_mask(result, scene).mean() > 0.1


def test_hand_is_not_a_face(library, source, make_hand_scene):
    scene = make_hand_scene()
    assert library.detect(scene) == []
    for selector in (0, "all"):
        with pytest.raises(NoFace, match="No face was found"):
            library.swap(source, scene, target_face=selector)


@pytest.mark.parametrize("selector", [0, 1, "all"])
def test_indices_skip_a_hand(source, portraits, make_hand_scene, selector):
    """Face 0 is beside the hand. Face 1 is too small for the level at which the search stops."""
    model = ExtSwap(device="cpu", max_faces=2)
    scene = make_hand_scene((portraits[1], 420, 230, 0), (portraits[2], 72, 900, 600))
    boxes = [face.box for face in model.detect(scene)]
    result = model.swap(source, scene, target_face=selector, format="png").data
    changed = get_changed_mask(result, scene)
    flags = [changed[top:bottom, left:right].mean() > 0.3 for left, top, right, bottom in boxes]
    assert flags == [selector in (index, "all") for index in range(2)]
    assert not changed[:340, :300].any()


def test_rejection_affects_only_its_own_request(library, source, target, make_hand_scene):
    requests = [SwapRequest(source=source, target=x) for x in (make_hand_scene(), target)]
    error, result = run_batch(library, requests)
    assert (error.code, error.field, len(result.images)) == ("no_face", "target", 1)


def test_yaw_limit_applies_only_to_targets(library, headless_library, source, target, monkeypatch):
    """The starter generates no profiles, so the limit is put between two portraits' yaws."""
    monkeypatch.setattr(inputs, "MAX_YAW_DEGREES", 9)
    with pytest.raises(NoFace, match=r"Face 0 is in profile.* 9 degrees, got 1\d\.\d") as error:
        library.swap(source, target)
    assert error.value.field == "target"
    library.swap(target, source)
    library.project(target, steps=1)
    headless_library.swap(source, target)


def test_accepted_alignment_needs_no_extra_pass(library, headless_library, target):
    for model in (library, headless_library):
        assert count_landmark_rows(model, lambda model=model: model.detect(target)) == 4
    np.testing.assert_array_equal(*(get_landmarks(x, target) for x in (library, headless_library)))


def test_headless_network_neither_retries_nor_rejects(headless_library, make_hand_scene):
    scene = make_hand_scene()
    assert len(headless_library.detect(scene)) == 1
    assert count_landmark_rows(headless_library, lambda: headless_library.detect(scene)) == 4
