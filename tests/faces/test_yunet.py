"""The two YuNet backends."""

import os
from pathlib import Path

import numpy as np
import pytest

from extswap import ExtSwap
from extswap.faces.yunet import MIN_SCORE, run_yuface

YUNET_PATH = Path(os.environ.get("YUNET_ONNX", "no-file"))


@pytest.mark.skipif(not YUNET_PATH.is_file(), reason="set YUNET_ONNX to a YuNet model file")
def test_opencv_backend_matches_default_backend(library, group_photo):
    actual, expected = (
        ExtSwap(detector_model=YUNET_PATH).detect(group_photo),
        library.detect(group_photo),
    )
    np.testing.assert_allclose(
        [f.landmarks for f in actual], [f.landmarks for f in expected], atol=4
    )


def test_run_yuface_matches_public_detect(portraits):
    yuface = pytest.importorskip("yuface")
    image = portraits[1].crop((84, 0, 256, 256))  # at the border, coordinates can be negative
    bgr = np.ascontiguousarray(np.asarray(image)[..., ::-1])
    # `yuface.detect` excludes a score equal to its threshold, and scores are whole percentages.
    scores, boxes, points = (x.astype(np.int16) for x in yuface.detect(bgr, MIN_SCORE - 0.005))
    output = run_yuface(bgr)
    assert len(scores) > 0
    np.testing.assert_allclose(100 * output.scores, scores)
    np.testing.assert_array_equal(output.corners[:, 0], boxes[:, :2])
    np.testing.assert_array_equal(output.corners[:, 1], boxes[:, :2] + boxes[:, 2:])
    np.testing.assert_array_equal(output.five_points.reshape(-1, 10), points + 0.5)
