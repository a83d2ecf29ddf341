"""The scores of one swap. The dataclasses' field names are keys of figures.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from extswap_training.evaluation.features import FaceFeatures
from extswap_training.evaluation.landmark_errors import (
    compute_expression_error,
    compute_pose_error,
)
from extswap_training.evaluation.patch_match import compute_patch_matches


class Swap(NamedTuple):
    source: FaceFeatures
    target: FaceFeatures
    result: FaceFeatures
    shut_eyes_kept: float  # the fraction of eyes, in a second swap onto the painted target


@dataclass(frozen=True)
class SwapScores:
    teacher_cosine_to_source: float
    teacher_cosine_to_target: float
    dlib_distance_to_source: float
    pose_error_degrees: float
    expression_error_px: float
    eye_match: float
    mouth_match: float
    shut_eyes_kept: float


@dataclass(frozen=True)
class RetrievalHits:
    teacher_source_ranked_first: bool
    dlib_source_ranked_first: bool
    dlib_nearer_source_than_target: bool


def _compute_cosine(first: FaceFeatures, second: FaceFeatures) -> float:
    return float(first.recogniser_embedding @ second.recogniser_embedding)


def _compute_dlib_distance(first: FaceFeatures, second: FaceFeatures) -> float:
    return float(np.linalg.norm(first.dlib.descriptor - second.dlib.descriptor))


def score_swap(swap: Swap) -> SwapScores:
    source, target, result = swap.source, swap.target, swap.result
    matches = compute_patch_matches(result.pixels, target.pixels, target.patch_points)
    return SwapScores(
        teacher_cosine_to_source=_compute_cosine(source, result),
        teacher_cosine_to_target=_compute_cosine(target, result),
        dlib_distance_to_source=_compute_dlib_distance(source, result),
        pose_error_degrees=compute_pose_error(result.points, target.points),
        expression_error_px=compute_expression_error(result.dlib.points, target.dlib.points),
        eye_match=fmean(matches.eyes),
        mouth_match=matches.mouth,
        shut_eyes_kept=swap.shut_eyes_kept,
    )


def score_retrieval(swap: Swap, gallery: Sequence[FaceFeatures]) -> RetrievalHits:
    """Whether the result is nearer to its source than to all of `gallery`, and to its target."""
    source, target, result = swap.source, swap.target, swap.result
    cosine, distance = _compute_cosine(source, result), _compute_dlib_distance(source, result)
    return RetrievalHits(
        teacher_source_ranked_first=all(cosine >= _compute_cosine(x, result) for x in gallery),
        dlib_source_ranked_first=all(
            distance <= _compute_dlib_distance(x, result) for x in gallery
        ),
        dlib_nearer_source_than_target=distance < _compute_dlib_distance(target, result),
    )
