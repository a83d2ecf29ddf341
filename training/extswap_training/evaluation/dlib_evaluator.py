"""dlib's recogniser and landmarks: an independent measure, since no training loss uses them."""

import threading
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extswap.errors import BadSetting
from extswap.faces.align import Box
from extswap.faces.geometry import FloatArray
from extswap.images.decode import Pixels


class DlibFeatures(NamedTuple):
    descriptor: FloatArray  # [128]
    points: NDArray  # [68, 2]: integer pixel indices


def _find_model_directory() -> Path:
    """Locate the package of models without importing it, which needs the retired pkg_resources."""
    package = find_spec("face_recognition_models")
    if not (package and package.origin and find_spec("dlib")):
        raise BadSetting("Evaluation needs its extra: pip install '.[evaluate]'")
    return Path(package.origin).parent / "models"


class DlibEvaluator:
    """It is thread-safe."""

    def __init__(self) -> None:
        directory = _find_model_directory()
        import dlib

        self._make_rectangle = dlib.rectangle
        self._predict_5_points, self._predict_68_points = (
            dlib.shape_predictor(str(directory / f"shape_predictor_{count}_face_landmarks.dat"))
            for count in (5, 68)
        )
        weights_path = directory / "dlib_face_recognition_resnet_model_v1.dat"
        self._recogniser = dlib.face_recognition_model_v1(str(weights_path))
        self._lock = threading.Lock()  # the recogniser stores its activations

    def extract_features(self, pixels: Pixels, box: Box) -> DlibFeatures:
        """Analyze the face in `box`, whose top is cropped to the square that dlib expects."""
        left, top, right, bottom = box
        square = self._make_rectangle(left, max(top, bottom - (right - left)), right, bottom)
        five_points = self._predict_5_points(pixels, square)
        with self._lock:
            descriptor = self._recogniser.compute_face_descriptor(pixels, five_points)
        return DlibFeatures(np.array(descriptor), self._fit_points(pixels, square))

    def refit_points(self, pixels: Pixels, estimate: FloatArray) -> NDArray:
        """dlib's [68, 2] points, fitted in a square centered on a [68, 2] `estimate` of them.

        From the detector's box, dlib often misses the eyes or the mouth of a turned head.
        """
        center, half_side = estimate.mean(0), np.ptp(estimate, axis=0).max() / 2
        box = np.concatenate([center - half_side, center + half_side]).astype(int)
        return self._fit_points(pixels, self._make_rectangle(*box.tolist()))

    def _fit_points(self, pixels: Pixels, rectangle: object) -> NDArray:
        points = self._predict_68_points(pixels, rectangle).parts()
        return np.array([(point.x, point.y) for point in points])
