"""Content screening: rejects sexually explicit images, and faces that appear to be children's."""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from extswap.errors import ContentRefused, ScreeningFailed
from extswap.images.decode import DecodedImage, Pixels

INPUT_SIZE = 320
TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
EXPLICIT_CLASSES = {
    "ANUS_EXPOSED",
    "BUTTOCKS_EXPOSED",
    "FEMALE_BREAST_EXPOSED",
    "FEMALE_GENITALIA_EXPOSED",
    "MALE_GENITALIA_EXPOSED",
}


@contextmanager
def _disable_onnx_telemetry() -> Iterator[None]:
    """ONNX Runtime sends telemetry unless this variable is set while it initializes."""
    was_set = TELEMETRY_VARIABLE in os.environ
    os.environ.setdefault(TELEMETRY_VARIABLE, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[TELEMETRY_VARIABLE]


with _disable_onnx_telemetry():
    import onnxruntime


class ContentScreen:
    """Runs nudenet's model directly, as that package's box filtering doubles the time."""

    def __init__(self, explicit_threshold: float, min_age_years: float, thread_count: int):
        self._explicit_threshold = explicit_threshold
        self._min_age_years = min_age_years
        self._thread_count = thread_count

    @cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._thread_count
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        package = find_spec("nudenet")
        assert package and package.origin
        return onnxruntime.InferenceSession(Path(package.origin).with_name("320n.onnx"), options)

    @cached_property
    def _class_names(self) -> list[str]:
        names = self._session.get_modelmeta().custom_metadata_map["names"]
        return list(ast.literal_eval(names).values())

    def load_model(self) -> None:
        _ = self._class_names

    def compute_class_scores(self, pixels: Pixels) -> dict[str, float]:
        """Each class's highest box score, from 0 to 1, before non-maximum suppression."""
        side = max(pixels.shape[:2])
        square = np.pad(pixels, [(0, side - pixels.shape[0]), (0, side - pixels.shape[1]), (0, 0)])
        bgr = cv2.dnn.blobFromImage(square, 1 / 255, (INPUT_SIZE, INPUT_SIZE), swapRB=True)
        (boxes,) = self._session.run(None, {"images": bgr})[0]  # [4 + classes, boxes]
        return dict(zip(self._class_names, boxes[4:].max(1).tolist(), strict=True))

    def compute_explicit_score(self, pixels: Pixels) -> float:
        scores = self.compute_class_scores(pixels)
        return float(np.max([scores[name] for name in EXPLICIT_CLASSES]))

    def check_content(self, image: DecodedImage, field: str, quarter_turns: int) -> None:
        """Screen `image` as it is, and after the `quarter_turns` that make its face upright."""
        try:
            pixels = image.downscale(INPUT_SIZE)
            views = [np.rot90(pixels, turns) for turns in {0, quarter_turns}]
            score = np.max(list(map(self.compute_explicit_score, views)))
        except Exception as error:
            raise ScreeningFailed("The image could not be screened.", field) from error
        # The score is withheld, as it would guide evasion. `not <` also rejects NaN.
        if not score < self._explicit_threshold:
            raise ContentRefused("The image looks sexually explicit.", field)

    def check_ages(self, ages: Iterable[float], field: str) -> None:
        if not all(age >= self._min_age_years for age in ages):
            detail = f"A selected face looks younger than {self._min_age_years:g} (min_age_years)."
            raise ContentRefused(detail, field)
