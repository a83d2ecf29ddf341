"""The `evaluate` command."""

import json

import pytest
from PIL import Image

from extswap_training.errors import BadDataset
from support.interfaces import run_training_command

pytest.importorskip("dlib", reason="needs the evaluate extra")

FID = "FID, resnet18.a1_in1k at 224 px"


@pytest.mark.usefixtures("without_pretrained_weights")
def test_evaluate_scores_the_starter(data, teacher_path, tmp_path):
    result = run_training_command(
        "evaluate", data, "--teacher", teacher_path, "-o", tmp_path, "--generated", 8
    )
    figures = json.loads(result.stdout)
    swaps, generated = figures["swaps"], figures["generated"]
    assert swaps["failures"] == {}
    assert swaps["dlib_source_ranked_first"] >= 0.375  # chance is 0.125
    assert swaps["pose_error_degrees"] < 6
    assert 0 < swaps["eye_match"] < 1
    assert 0 < swaps["mouth_match"] < 1
    assert 0 <= swaps["shut_eyes_kept"] <= 1
    assert swaps[FID] > 0
    assert "landmark_error_over_eye_span" not in figures["networks"]  # `data` has no landmarks
    assert generated["face_detected"] == 1
    assert 0 < generated["at_default_truncation"][FID] != generated[FID]
    assert generated["highest_cosine_to_a_reference"] > 0.95  # `data` contains these seeds
    assert Image.open(tmp_path / "swaps.png").size == (8 * 256, 3 * 256)


def test_evaluate_rejects_more_pairs_than_the_dataset_has(data, tmp_path):
    with pytest.raises(BadDataset, match="--pairs 9 needs 18 photos, got 16"):
        run_training_command("evaluate", data, "-o", tmp_path, "--pairs", 9)
