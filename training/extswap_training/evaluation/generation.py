"""The `generated` figures, generated.png and likest.png."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from extswap.faces.geometry import CROP_SIZE
from extswap.library import ExtSwap
from extswap.ops.images import pixels_to_images
from extswap_training.data.images import ImageDataset, load_image_dataset
from extswap_training.engine.contact_sheets import save_contact_sheet
from extswap_training.evaluation.distance import DistributionDistance
from extswap_training.evaluation.features import FeatureExtractor
from extswap_training.evaluation.figures import (
    SHEET_COLUMN_COUNT,
    Figures,
    compute_distance_figures,
    round_figures,
)
from extswap_training.evaluation.nearest_neighbors import find_nearest_neighbors

MAX_SAMPLE_COUNT = 300  # for the detection rate and the nearest neighbors
SHEET_FACE_COUNT = 64


def _decode_generated(data: bytes, size: int | None = None) -> Tensor:
    """[1, 3, size, size] in -1..1. By default the image keeps its size."""
    image = Image.open(io.BytesIO(data)).convert("RGB")
    if size:
        image = image.resize((size, size))
    return pixels_to_images(torch.tensor(np.asarray(image))[None])


class GenerationEvaluator:
    """Measures the faces of consecutive seeds from 0. `feature_model` is behind FID and KID."""

    def __init__(
        self,
        library: ExtSwap,
        extractor: FeatureExtractor,
        feature_model: str,
        output_directory: Path,
    ):
        self._library = library
        self._extractor = extractor
        self._feature_model = feature_model
        self._output_directory = output_directory
        self._device = extractor.components.device

    def evaluate_faces(self, count: int, reference_paths: Sequence[Path]) -> Figures:
        """Only the top-level FID and KID are of untruncated faces."""
        samples = [x.data for x in self._library.generate_many(min(count, MAX_SAMPLE_COUNT), 0)]
        has_face = [bool(self._library.detect(x)) for x in tqdm(samples, "detecting", disable=None)]
        tiles = torch.cat([_decode_generated(data) for data in samples[:SHEET_FACE_COUNT]])
        save_contact_sheet(
            tiles.split(SHEET_COLUMN_COUNT), self._output_directory / "generated.png"
        )
        figures = round_figures({"face_detected": fmean(has_face)}) | {"images": count}
        if count > 1:
            limits = self._extractor.limits
            references = load_image_dataset(reference_paths, CROP_SIZE, self._device, limits)
            figures |= self._measure_memorization(samples, references)
            figures |= self._measure_distances(count, references)
        return figures

    def _measure_memorization(self, samples: Sequence[bytes], references: ImageDataset) -> Figures:
        """Also write likest.png: the samples nearest to a reference, above those references."""
        images = torch.cat([_decode_generated(x, CROP_SIZE) for x in samples]).to(self._device)
        cosines, indices, baseline_cosines = find_nearest_neighbors(
            images, references, self._extractor.components.landmarks, self._extractor.recogniser
        )
        nearest = cosines.argsort(descending=True)[:SHEET_COLUMN_COUNT]
        rows = [images[nearest], references.get_images(indices[nearest])]
        save_contact_sheet(rows, self._output_directory / "likest.png")
        return round_figures(
            {
                "median_cosine_to_likest_reference": cosines.median().item(),
                "highest_cosine_to_a_reference": cosines.max().item(),
                "median_cosine_between_likest_references": baseline_cosines.median().item(),
            }
        )

    def _measure_distances(self, count: int, references: ImageDataset) -> Figures:
        distance = DistributionDistance(self._feature_model, references)
        untruncated = self._generate_images(count, truncation=1)
        truncated = self._generate_images(count)
        return {
            "references": len(references.files),
            **compute_distance_figures(distance, untruncated, self._device),
            "at_default_truncation": compute_distance_figures(distance, truncated, self._device),
        }

    def _generate_images(self, count: int, **options: Any) -> Iterator[Tensor]:
        faces = self._library.generate_many(count, 0, format="png", **options)
        for face in tqdm(faces, "generating", count, disable=None):
            yield _decode_generated(face.data, CROP_SIZE)
