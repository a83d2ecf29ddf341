"""The `swaps` figures and swaps.png."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from extswap.errors import ExtswapError
from extswap.library import ExtSwap
from extswap_training.data.files import DatasetFile
from extswap_training.engine.contact_sheets import save_contact_sheet
from extswap_training.evaluation.distance import DistributionDistance
from extswap_training.evaluation.features import FaceFeatures, FeatureExtractor
from extswap_training.evaluation.figures import (
    SHEET_COLUMN_COUNT,
    Figures,
    average_fields,
    collect_fields,
    compute_distance_figures,
    round_figures,
)
from extswap_training.evaluation.landmark_errors import compute_mean_distance
from extswap_training.evaluation.shut_eyes import compute_kept_fraction, paint_shut_eyes
from extswap_training.evaluation.swap_scores import Swap, score_retrieval, score_swap

MAX_GALLERY_SIZE = 100
SHEET_SWAP_COUNT = 48

SwapOutcome = Swap | str  # a string is the code of the failure


class Photo(NamedTuple):
    file: DatasetFile
    face: FaceFeatures | None


class SwapRunner:
    """Swaps through the whole pipeline, screening included, and analyzes the results."""

    def __init__(self, library: ExtSwap, extractor: FeatureExtractor, refine_steps: int | None):
        self._library = library
        self._extractor = extractor
        self._refine_steps = refine_steps

    def _swap_files(self, source: bytes, target: bytes) -> bytes:
        return self._library.swap(source, target, refine_steps=self._refine_steps).data

    def swap_pair(self, pair: tuple[Photo, Photo]) -> SwapOutcome:
        source, target = pair
        source_data = source.file.read_bytes()
        try:
            data = self._swap_files(source_data, target.file.read_bytes())
            result = self._extractor.extract_features(data)
        except ExtswapError as error:
            return error.code
        if not (source.face and target.face and result):
            return "no_face_in_result"
        shut_eyes_kept = self._measure_shut_eyes(source_data, target.face)
        return Swap(source.face, target.face, result, shut_eyes_kept)

    def _measure_shut_eyes(self, source_data: bytes, target: FaceFeatures) -> float:
        """Swap onto `target` with shut eyes painted on. A refused swap keeps neither eye."""
        painted, painted_file = paint_shut_eyes(target.pixels, target.patch_points), io.BytesIO()
        Image.fromarray(painted).save(painted_file, "png", compress_level=0)
        try:
            data = self._swap_files(source_data, painted_file.getvalue())
        except ExtswapError:
            return 0.0
        result = np.asarray(self._extractor.decode_resized(data).rgb)
        return compute_kept_fraction(result, painted, target.patch_points)


def _compute_retrieval_rates(outcomes: Sequence[SwapOutcome], sources: Sequence[Photo]) -> Figures:
    """A failed pair is a miss. Pair k's gallery is the sources from k on, wrapping around."""
    hits = []
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, Swap):
            gallery = [*sources[index:], *sources[:index]][:MAX_GALLERY_SIZE]
            hits.append(score_retrieval(outcome, [face for _, face in gallery if face]))
    columns = collect_fields(hits)
    return round_figures({name: sum(column) / len(outcomes) for name, column in columns.items()})


def summarize_swaps(
    outcomes: Sequence[SwapOutcome],
    sources: Sequence[Photo],
    distance_to_targets: DistributionDistance,
    device: torch.device,
) -> Figures:
    swaps = [outcome for outcome in outcomes if isinstance(outcome, Swap)]
    figures: Figures = {
        "pairs": len(outcomes),
        "dlib_gallery": min(MAX_GALLERY_SIZE, len(outcomes)),
        "failures": dict(Counter(code for code in outcomes if isinstance(code, str))),
        **average_fields([score_swap(swap) for swap in swaps]),
        **_compute_retrieval_rates(outcomes, sources),
    }
    if len(swaps) > 1:
        offsets = [compute_mean_distance(x.result.dlib.points, x.target.dlib.points) for x in swaps]
        figures["dlib_median_landmark_distance_px"] = round(median(offsets), 2)
        images = (swap.result.image for swap in swaps)
        figures |= compute_distance_figures(distance_to_targets, images, device)
    return figures


def save_swap_sheet(outcomes: Sequence[SwapOutcome], path: Path) -> None:
    """Write rows of sources, targets and results. An incomplete last group is left out."""
    swaps = [outcome for outcome in outcomes if isinstance(outcome, Swap)][:SHEET_SWAP_COUNT]
    if not swaps:
        return
    column_count = min(SHEET_COLUMN_COUNT, len(swaps))
    rows = []
    for start in range(0, len(swaps) - column_count + 1, column_count):
        group = swaps[start : start + column_count]
        rows.append(torch.cat([swap.source.image for swap in group]))
        rows.append(torch.cat([swap.target.image for swap in group]))
        rows.append(torch.cat([swap.result.image for swap in group]))
    save_contact_sheet(rows, path)
