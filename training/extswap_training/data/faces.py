"""Aligned faces with landmarks, age and gender. The starter model predicts missing labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle
from extswap.faces.embedding import get_recognition_transforms
from extswap.images.limits import ImageLimits
from extswap_training.data.images import ImageDataset
from extswap_training.data.labels import read_dataset_index
from extswap_training.errors import BadDataset

# The index of each landmark's counterpart under a horizontal flip.
MIRRORED_LANDMARKS = [
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, *range(35, 30, -1),
    45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40, *range(54, 47, -1), *range(59, 54, -1),
    *range(64, 59, -1), 67, 66, 65, 69, 68, *range(78, 69, -1),
]  # fmt: skip


def compute_inverse_frequencies(values: Tensor) -> Tensor:
    """[N]: for each value, 1 / the number of values with the same integer part."""
    bins = values.long()
    return 1 / bins.bincount()[bins]


@dataclass
class FaceDataset:
    """2N labelled faces from N files. Index i + N is the mirror image of index i."""

    image_dataset: ImageDataset
    points: Tensor  # [2N, 79, 3], in units of the image's side
    age: Tensor  # [2N], in years
    gender: Tensor  # [2N], from 0 (feminine) to 1 (masculine)

    def __post_init__(self) -> None:
        self.arcface_transforms = get_recognition_transforms(self.points)  # [2N, 3, 3]

    def __len__(self) -> int:
        return len(self.points)

    @property
    def device(self) -> torch.device:
        return self.points.device

    def sample_indices(self, count: int) -> Tensor:
        return torch.randint(len(self), [count], device=self.device)

    def sample_age_balanced_indices(self, count: int) -> Tensor:
        """Oversample rare decades of age, because most generated faces are about 30."""
        weights = compute_inverse_frequencies(self.age / 10) ** 0.6
        return torch.multinomial(weights, count, replacement=True)

    def split_indices(self, batch_size: int = 64) -> tuple[Tensor, ...]:
        """All indices in order, in batches."""
        return torch.arange(len(self), device=self.device).split(batch_size)

    def get_images(self, indices: Tensor) -> Tensor:
        return self.image_dataset.get_images(indices)


@torch.no_grad()
def _predict_missing_labels(images: ImageDataset, points: Tensor, age_gender: Tensor) -> None:
    """Replace the NaNs in `points` and `age_gender`, in place."""
    is_incomplete = points.isnan().flatten(1).any(1) | age_gender.isnan().any(1)
    if not is_incomplete.any():
        return
    network = Bundle(STARTER_DIRECTORY).load("landmarks", images.device)
    for indices in tqdm(is_incomplete.nonzero()[:, 0].split(32), "labeling", disable=None):
        output = network(images.get_images(indices))
        predictions = output.points, torch.stack([output.age, output.gender_logit.sigmoid()], 1)
        for labels, predicted in zip((points, age_gender), predictions, strict=True):
            labels[indices] = torch.where(labels[indices].isnan(), predicted, labels[indices])


def load_face_dataset(
    paths: Sequence[Path],
    resolution: int,
    device: torch.device,
    limits: ImageLimits | None = None,
    min_size: int = 0,
) -> FaceDataset:
    """Concatenate the datasets at `paths`, without images smaller than `min_size` px."""
    indexes = [read_dataset_index(path) for path in paths]
    is_included = torch.cat([index.image_sizes for index in indexes]) >= min_size
    all_files = [file for index in indexes for file in index.files]
    files = list(compress(all_files, is_included.tolist()))
    if not files:
        raise BadDataset(f"The training set has no images of at least {min_size or 1} px.")
    images = ImageDataset(files, resolution, device, limits)
    points = torch.cat([index.points for index in indexes])[is_included].to(device)
    age_gender = torch.cat([index.age_gender for index in indexes])[is_included].to(device)
    _predict_missing_labels(images, points, age_gender)
    mirrored_points = points[:, MIRRORED_LANDMARKS]
    mirrored_points[..., 0] = 1 - mirrored_points[..., 0]
    return FaceDataset(images, torch.cat([points, mirrored_points]), *age_gender.repeat(2, 1).T)
