"""The `evaluate` command: runs a model on a dataset, and writes figures and contact sheets."""

import json
from collections.abc import Sequence
from pathlib import Path

from extswap.faces.geometry import CROP_SIZE
from extswap.library import ExtSwap
from extswap_training.data.files import DatasetFile
from extswap_training.data.images import ImageDataset, read_square_image
from extswap_training.data.labels import read_dataset_index
from extswap_training.errors import BadDataset
from extswap_training.evaluation.concurrency import map_concurrently
from extswap_training.evaluation.distance import DistributionDistance
from extswap_training.evaluation.features import FeatureExtractor
from extswap_training.evaluation.figures import Figures
from extswap_training.evaluation.generation import GenerationEvaluator
from extswap_training.evaluation.label_errors import evaluate_networks
from extswap_training.evaluation.swaps import Photo, SwapRunner, save_swap_sheet, summarize_swaps

MAX_DEFAULT_PAIR_COUNT = 300


def _split_pairs(
    files: Sequence[DatasetFile], pair_count: int | None
) -> tuple[Sequence[DatasetFile], Sequence[DatasetFile]]:
    """The sources and the targets: file k is swapped onto file k + `pair_count`."""
    pair_count = pair_count or max(1, min(MAX_DEFAULT_PAIR_COUNT, len(files) // 2))
    if len(files) < 2 * pair_count:
        raise BadDataset(f"--pairs {pair_count} needs {2 * pair_count} photos, got {len(files)}.")
    return files[:pair_count], files[pair_count : 2 * pair_count]


class Report:
    """Collects the sections of figures.json. `feature_model` is the network behind FID and KID."""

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
        self._resolution = extractor.components.info.resolution
        self._figures: Figures = {
            "model": extractor.components.info.fingerprint,
            "teacher": extractor.recogniser_name,
        }
        output_directory.mkdir(parents=True, exist_ok=True)

    def add_swaps(self, data_path: Path, pair_count: int | None, refine_steps: int | None) -> None:
        device, limits = self._extractor.components.device, self._extractor.limits
        dataset = read_dataset_index(data_path)
        source_files, target_files = _split_pairs(dataset.files, pair_count)
        for file in source_files:  # rejects unaligned photos before any slow work
            read_square_image(file, CROP_SIZE, limits)
        distance = DistributionDistance(
            self._feature_model, ImageDataset(target_files, CROP_SIZE, device, limits)
        )
        sources, targets = self._analyze_photos(source_files), self._analyze_photos(target_files)
        runner = SwapRunner(self._library, self._extractor, refine_steps)
        pairs = list(zip(sources, targets, strict=True))
        outcomes = map_concurrently(runner.swap_pair, pairs, self._resolution, "swapping")
        save_swap_sheet(outcomes, self._output_directory / "swaps.png")
        faces = [photo.face for photo in sources + targets]
        self._figures |= {
            "data": data_path.name,
            "swaps": summarize_swaps(outcomes, sources, distance, device),
            "networks": evaluate_networks(faces, dataset, self._extractor.has_teacher),
        }

    def _analyze_photos(self, files: Sequence[DatasetFile]) -> list[Photo]:
        def analyze_photo(file: DatasetFile) -> Photo:
            return Photo(file, self._extractor.extract_features(file.read_bytes()))

        return map_concurrently(analyze_photo, files, self._resolution, "analyzing")

    def add_generated(self, count: int, reference_paths: Sequence[Path]) -> None:
        evaluator = GenerationEvaluator(
            self._library, self._extractor, self._feature_model, self._output_directory
        )
        self._figures["generated"] = evaluator.evaluate_faces(count, reference_paths)

    def write_figures(self) -> str:
        """Write figures.json, and return its text."""
        text = json.dumps(self._figures, indent=2)
        (self._output_directory / "figures.json").write_text(text + "\n", "utf-8")
        return text
