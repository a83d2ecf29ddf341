"""The `networks` figures: the bundle's predictions against a dataset's labels and the teacher."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from extswap.faces.geometry import CROP_SIZE
from extswap_training.data.labels import DatasetIndex
from extswap_training.evaluation.features import FaceFeatures
from extswap_training.evaluation.figures import Figures, average_fields
from extswap_training.evaluation.landmark_errors import compute_mean_distance

OUTER_EYE_CORNERS = (36, 45)


@dataclass(frozen=True)
class LabelScores:
    """The field names are keys of figures.json. A score is NaN if its label is missing."""

    landmark_error_over_eye_span: float
    age_error_years: float
    gender_agreement: float
    encoder_cosine_to_teacher: float


def _score_face(
    face: FaceFeatures, points: Tensor, age_gender: Tensor, has_teacher: bool
) -> LabelScores:
    age, gender = age_gender.tolist()
    expected_points = CROP_SIZE * points[:68, :2].numpy()
    left_corner, right_corner = expected_points[list(OUTER_EYE_CORNERS)]
    eye_span = np.linalg.norm(left_corner - right_corner)
    landmark_error = compute_mean_distance(face.points[:68, :2], expected_points)
    teacher_cosine = math.nan
    if has_teacher and face.recogniser_embedding.shape == face.encoder_embedding.shape:
        teacher_cosine = float(face.recogniser_embedding @ face.encoder_embedding)
    return LabelScores(
        landmark_error_over_eye_span=float(landmark_error / eye_span),
        age_error_years=abs(face.age - age),
        gender_agreement=math.nan if math.isnan(gender) else (face.gender > 0.5) == (gender > 0.5),
        encoder_cosine_to_teacher=teacher_cosine,
    )


def evaluate_networks(
    faces: Sequence[FaceFeatures | None], dataset: DatasetIndex, has_teacher: bool
) -> Figures:
    """`faces` are those of the first files of `dataset`."""
    rows = zip(faces, dataset.points, dataset.age_gender, strict=False)
    scores = [
        _score_face(face, points, labels, has_teacher) for face, points, labels in rows if face
    ]
    return {"photos": len(faces), "photos_with_a_face": len(scores)} | average_fields(scores)
