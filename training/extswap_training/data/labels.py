"""The optional label files of a dataset: labels.csv and landmarks.npy."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from extswap.networks.landmarks import LANDMARK_COUNT
from extswap_training.data.files import (
    READ_ERRORS,
    DatasetFile,
    list_image_names,
    open_dataset_root,
)
from extswap_training.errors import BadDataset


@dataclass
class DatasetIndex:
    """A dataset's files and labels. Missing labels are NaN."""

    files: list[DatasetFile]
    image_sizes: Tensor  # [N], in pixels
    points: Tensor  # [N, 79, 3], in units of the image's side
    age_gender: Tensor  # [N, 2]: years, and 0 (feminine) to 1 (masculine)


def _read_label_table(root: DatasetFile) -> tuple[list[str], list[list[float]]]:
    """File names, and the age and gender of each."""
    if not (root / "labels.csv").is_file():
        names = list_image_names(root)
        return names, [[np.nan] * 2] * len(names)
    try:
        rows = list(csv.DictReader(io.StringIO((root / "labels.csv").read_text("utf-8-sig"))))
        age_gender = [[float(row.get(key) or "nan") for key in ("age", "gender")] for row in rows]
        return [row["file"] for row in rows], age_gender
    except (KeyError, ValueError, csv.Error) as error:
        raise BadDataset(
            f"labels.csv in {root} must be comma-separated UTF-8 with a file column, and any age "
            f"and gender as numbers ({type(error).__name__}: {error})."
        ) from None


def _read_image_width(file: DatasetFile) -> int:
    try:
        with file.open("rb") as stream:
            return Image.open(stream).width
    except READ_ERRORS as error:
        raise BadDataset(f"Cannot read {file}: {error}") from None


def read_dataset_index(path: Path) -> DatasetIndex:
    root = open_dataset_root(path)
    names, age_gender = _read_label_table(root)
    expected_shape = (len(names), LANDMARK_COUNT, 3)
    points = np.full(expected_shape, np.nan)
    if (root / "landmarks.npy").is_file():
        points = np.load(io.BytesIO((root / "landmarks.npy").read_bytes()))
    if points.shape != expected_shape:
        raise BadDataset(
            f"landmarks.npy in {path} must have shape {expected_shape}, got {points.shape}."
        )
    files = [root / name for name in names]
    image_sizes = torch.tensor([_read_image_width(file) for file in files])
    unit_points = torch.from_numpy(points).float() / image_sizes[:, None, None]
    return DatasetIndex(files, image_sizes, unit_points, torch.tensor(age_gender).view(-1, 2))
