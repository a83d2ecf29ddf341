"""Content and age screening."""

import os
import subprocess
import sys

import numpy as np
import pytest
from nudenet import NudeDetector

from extswap import ExtswapError
from extswap.images.screening import EXPLICIT_CLASSES
from support import interfaces
from support.images import encode_bytes, make_scene, open_bytes


@pytest.mark.parametrize(
    ("setting", "field"), [({"explicit_threshold": 0}, "target"), ({"min_age_years": 99}, "source")]
)
def test_screening_settings_reject_request(configure_interface, source, target, setting, field):
    with pytest.raises(ExtswapError) as error_info:
        configure_interface(**setting).swap(source, target)
    assert (error_info.value.code, error_info.value.field) == ("content_refused", field)


@pytest.fixture(scope="module")
def child_face(library):
    return next(face for face in library.generate_many(3000, 0, truncation=1) if face.age < 10)


def test_child_face_is_rejected_as_source_or_target_by_default(
    interface, child_face, source, portraits
):
    group = encode_bytes(
        make_scene(
            (500, 260), (portraits[1], 256, 0, 0), (open_bytes(child_face.data), 180, 290, 40)
        )
    )
    for field, files, options in [
        ("source", (child_face.data, source), {}),
        ("target", (source, child_face.data), {"output": "aligned"}),
        ("target", (source, group), {"target_face": "all"}),
    ]:
        with pytest.raises(ExtswapError, match="younger than 13") as error_info:
            interface.swap(*files, **options)
        assert (error_info.value.code, error_info.value.field) == ("content_refused", field)


@pytest.mark.parametrize("size", [(320, 240), (200, 320), (220, 260)])
def test_class_scores_match_nudenet(library, portraits, size):
    pixels = np.asarray(make_scene(size, (portraits[0], 200, 0, 20)))
    best = max(NudeDetector().detect(pixels[..., ::-1].copy()), key=lambda box: box["score"])
    scores = library.runner.screen.compute_class_scores(pixels)
    assert scores[best["class"]] == pytest.approx(best["score"], abs=1e-5)


ZERO_SCORES = dict.fromkeys(EXPLICIT_CLASSES, 0.0)


@pytest.mark.parametrize(
    ("scores", "code"),
    [
        (
            ZERO_SCORES | {"FEMALE_BREAST_EXPOSED": 0.7, "FEMALE_BREAST_COVERED": 0.9},
            "content_refused",
        ),
        (ZERO_SCORES | {"BUTTOCKS_EXPOSED": float("nan")}, "content_refused"),
        (None, "screening_failed"),
    ],
)
def test_high_score_or_screening_error_fails_request(
    library, monkeypatch, source, target, scores, code
):
    monkeypatch.setattr(library.runner.screen, "compute_class_scores", lambda pixels: scores)
    with pytest.raises(ExtswapError) as error_info:
        library.swap(source, target)
    assert (error_info.value.code, error_info.value.field) == (code, "target")


def test_request_cannot_override_screening_settings(service, source, target):
    with pytest.raises(ExtswapError) as error_info:
        interfaces.HttpInterface(service.http).swap(source, target, min_age_years=0)
    assert (error_info.value.code, error_info.value.field) == ("invalid_parameter", "min_age_years")


def test_screening_writes_no_telemetry_files(tmp_path):
    """With telemetry enabled, ONNX Runtime stores a device ID in the home directory."""
    variables = {"HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    variables["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    code = """
import os
from PIL import Image
from extswap.images.decode import DecodedImage
from extswap.images.screening import TELEMETRY_VARIABLE, ContentScreen

assert TELEMETRY_VARIABLE not in os.environ
screen = ContentScreen(explicit_threshold=0.6, min_age_years=13, thread_count=1)
screen.check_content(DecodedImage(Image.new("RGB", (64, 64))), "target", quarter_turns=0)
"""
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    assert list(tmp_path.iterdir()) == []
