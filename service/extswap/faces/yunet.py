"""The YuNet face detector, from the `yuface` package or through OpenCV."""

import importlib.util
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from extswap.errors import BadSetting
from extswap.faces.geometry import FloatArray
from extswap.images.decode import Pixels

HUB_REPOSITORY = "opencv/face_detection_yunet"
HUB_FILE = "face_detection_yunet_2023mar.onnx"
SETTING_NAME = "EXTSWAP_DETECTOR_MODEL"
MIN_SCORE = 0.6


class YuNetOutput(NamedTuple):
    scores: FloatArray  # [N]
    corners: FloatArray  # [N, 2, 2]: two opposite corners of each box
    five_points: FloatArray  # [N, 5, 2]: eyes, nose tip and mouth corners


YuNet = Callable[[Pixels], YuNetOutput]  # takes [H, W, 3] BGR


def _make_output(scores: FloatArray, xywh_boxes: FloatArray, points: FloatArray) -> YuNetOutput:
    corners = xywh_boxes.astype(float).reshape(-1, 2, 2).cumsum(1)
    return YuNetOutput(scores, corners, points.astype(float).reshape(-1, 5, 2) + 0.5)


def run_yuface(bgr: Pixels) -> YuNetOutput:
    """Call the private extension module of `yuface`, whose wheel contains the model.

    The public `yuface.detect` warns about every image over 960 px.
    """
    from yuface.yuface import detect

    rows = detect(bgr).astype(np.int16)  # declared unsigned, but coordinates can be negative
    rows = rows[rows[:, 0] >= 100 * MIN_SCORE]
    return _make_output(rows[:, 0] / 100, rows[:, 1:5], rows[:, 5:15])


class OpenCVYuNet:
    def __init__(self, model_path: Path):
        self._lock = threading.Lock()  # the detector stores the size of its next input
        try:
            self._detector = cv2.FaceDetectorYN.create(str(model_path), "", (320, 320), MIN_SCORE)
        except cv2.error:
            raise BadSetting(f"OpenCV cannot load {model_path} as YuNet.", SETTING_NAME) from None

    def __call__(self, bgr: Pixels) -> YuNetOutput:
        with self._lock:
            self._detector.setInputSize((bgr.shape[1], bgr.shape[0]))
            _, faces = self._detector.detect(bgr)
        rows = np.zeros((0, 15)) if faces is None else np.asarray(faces, float)
        return _make_output(rows[:, 14], rows[:, :4], rows[:, 4:14])


def load_yunet(model_path: Path | None) -> YuNet:
    """The model at `model_path`, or else that of `yuface`, or else one from Hugging Face."""
    if model_path:
        return OpenCVYuNet(model_path)
    if importlib.util.find_spec("yuface"):
        return run_yuface
    from huggingface_hub import hf_hub_download

    try:
        return OpenCVYuNet(Path(hf_hub_download(HUB_REPOSITORY, HUB_FILE)))
    except OSError as error:
        raise BadSetting(
            f"Cannot download the face detector ({type(error).__name__}). Get {HUB_FILE} from "
            f"huggingface.co/{HUB_REPOSITORY} and set this to its path, or use Python 3.11.",
            SETTING_NAME,
        ) from None
