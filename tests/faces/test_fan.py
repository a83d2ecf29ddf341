"""The optional FAN landmark backend."""

import numpy as np
import pytest
import torch

from extswap import ExtSwap


def test_fan_setting_selects_fan_landmarks(tmp_path, monkeypatch, target):
    """The real package with random weights, so this checks the integration and not accuracy."""
    api = pytest.importorskip("face_alignment.api", reason="needs the fan extra")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights = tmp_path / "hub/checkpoints" / api.models_urls["2DFAN-4"].rpartition("/")[2]
    weights.parent.mkdir(parents=True)
    torch.save(api.FAN(4).state_dict(), weights)
    calls, original = [], api.FaceAlignment.get_landmarks_from_image

    def record_call(*arguments, **options):
        calls.append(original(*arguments, **options))
        return calls[-1]

    monkeypatch.setattr(api.FaceAlignment, "get_landmarks_from_image", record_call)
    (face,) = ExtSwap(landmarks="fan", device="cpu").detect(target)
    points, fan_points = (
        np.array(points, float) @ [1, 1j] for points in (face.landmarks, calls[-1][0])
    )
    assert np.ptp(fan_points.real) > 20
    np.testing.assert_allclose(
        np.polyval(np.polyfit(fan_points, points, 1), fan_points), points, atol=0.05
    )
