"""The `dataset` command: turns arbitrary photos into an aligned, labeled training set."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from extswap.errors import BadImage, ExtswapError
from extswap.faces.align import warp_crop
from extswap.faces.analysis import AlignedFace, FaceAnalyzer
from extswap.faces.geometry import FloatArray
from extswap.faces.selection import FaceSelection, FaceSelector, align_selections
from extswap.images.decode import decode_image
from extswap.images.limits import ImageLimits
from extswap.runtime.batch import RequestBatch
from extswap.runtime.threads import ThreadPool
from extswap_training.data.files import (
    READ_ERRORS,
    DatasetFile,
    list_image_names,
    open_dataset_root,
)
from extswap_training.errors import BadDataset

PHOTO_BATCH_SIZE = 4
FORMULA_PREFIXES = ("=", "+", "-", "@")


class LabelRow(NamedTuple):
    """A row of labels.csv. The field names are its columns."""

    file: str
    age: str
    gender: str
    labelled_by: str
    photo: str


class SkippedRow(NamedTuple):
    """A row of skipped.csv. The field names are its columns."""

    photo: str
    code: str
    reason: str


class DatasetSummary(NamedTuple):
    face_count: int
    skipped_count: int


def _escape_formula(cell: str) -> str:
    """Quote a cell that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_PREFIXES) else cell


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows([columns, *rows])


@dataclass(frozen=True)
class PhotoAligner:
    """Finds and aligns the faces that `selector` names in each photo."""

    analyzer: FaceAnalyzer
    threads: ThreadPool
    limits: ImageLimits
    selector: FaceSelector
    max_faces: int

    def align_photos(self, files: Sequence[DatasetFile]) -> list[list[AlignedFace] | ExtswapError]:
        """Return each file's faces, or the error that it caused."""
        detected = RequestBatch(enumerate(files), self.threads).map_concurrently(self._detect_faces)
        return detected.map_batched(self._align_faces).map(FaceSelection.get_faces).outcomes

    def _align_faces(self, selections: list[FaceSelection]) -> list[FaceSelection]:
        align_selections(self.analyzer, selections)
        return selections

    def _detect_faces(self, file: DatasetFile) -> FaceSelection:
        try:
            with file.open("rb") as stream:
                data = stream.read(self.limits.max_file_bytes + 1)
        except READ_ERRORS as error:
            raise BadImage(f"The file cannot be read ({type(error).__name__}).") from None
        image = decode_image(data, "photo", self.limits)
        return FaceSelection(self.analyzer, image, self.selector, self.max_faces, "photo")


class DatasetWriter:
    """Writes crops as they are added, and the label files at the end."""

    def __init__(self, output_directory: Path, resolution: int, threads: ThreadPool):
        if output_directory.exists() and any(output_directory.iterdir()):
            raise BadDataset(f"{output_directory} is not empty. Pass a new directory as --out.")
        output_directory.mkdir(parents=True, exist_ok=True)
        self._directory = output_directory
        self._resolution = resolution
        self._threads = threads
        self._labels: list[LabelRow] = []
        self._landmarks: list[FloatArray] = []  # [79, 3] each, in the crop's pixels
        self._skipped: list[SkippedRow] = []

    def add_photos(
        self, photo_names: Sequence[str], outcomes: Sequence[list[AlignedFace] | ExtswapError]
    ) -> None:
        crops = []
        for photo_name, outcome in zip(map(_escape_formula, photo_names), outcomes, strict=True):
            if isinstance(outcome, ExtswapError):
                self._skipped.append(SkippedRow(photo_name, outcome.code, outcome.detail))
                continue
            for face in outcome:
                file_name = f"{len(self._labels):08}.png"
                age, gender = f"{face.age:.1f}", f"{face.gender:.2f}"
                self._labels.append(LabelRow(file_name, age, gender, "model", photo_name))
                self._landmarks.append(face.points.numpy() * self._resolution)
                crops.append((face, file_name))
        self._threads.map_host(lambda crop: self._save_crop(*crop), crops)

    def _save_crop(self, face: AlignedFace, file_name: str) -> None:
        pixels = warp_crop(face.image, face.transform, self._resolution)
        Image.fromarray(pixels).save(self._directory / file_name, compress_level=2)

    def write_labels(self) -> DatasetSummary:
        skipped_path = self._directory / "skipped.csv"
        _write_csv(skipped_path, SkippedRow._fields, self._skipped)
        if not self._labels:
            raise BadDataset(f"No face was found in any photo. {skipped_path} lists the reasons.")
        np.save(self._directory / "landmarks.npy", np.stack(self._landmarks))
        _write_csv(self._directory / "labels.csv", LabelRow._fields, self._labels)
        return DatasetSummary(len(self._labels), len(self._skipped))


def prepare_dataset(
    aligner: PhotoAligner, photos_path: Path, output_directory: Path, resolution: int
) -> DatasetSummary:
    """`photos_path` is a directory or a zip. `output_directory` must be new or empty."""
    root = open_dataset_root(photos_path)
    names = list_image_names(root)
    writer = DatasetWriter(output_directory, resolution, aligner.threads)
    starts = range(0, len(names), PHOTO_BATCH_SIZE)
    for start in tqdm(starts, "aligning", unit_scale=PHOTO_BATCH_SIZE, disable=None):
        batch_names = names[start : start + PHOTO_BATCH_SIZE]
        writer.add_photos(batch_names, aligner.align_photos([root / name for name in batch_names]))
    return writer.write_labels()
