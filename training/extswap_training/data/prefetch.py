"""Background loading of batches whose indices are known in advance."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from extswap.ops.images import pixels_to_images
from extswap.runtime.process import count_usable_cores
from extswap_training.data.files import DatasetFile
from extswap_training.data.images import ImageDataset, mirror_pixels, read_square_image
from extswap_training.errors import BadDataset

MAX_WORKER_COUNT = 8


class _BatchReader(Dataset):
    """Reads batches in a worker process.

    It stores paths, and each worker opens its own archives: an inherited `ZipFile` would share its
    file offset with the other workers.
    """

    def __init__(self, images: ImageDataset):
        self._resolution, self._limits = images.resolution, images.limits
        self._locations = [
            (file, None) if isinstance(file, Path) else (Path(str(file.root.filename)), file.at)
            for file in images.files
        ]
        self._archives: dict[Path, zipfile.Path] = {}

    def _get_file(self, index: int) -> DatasetFile:
        path, member_name = self._locations[index]
        if member_name is None:
            return path
        if path not in self._archives:
            self._archives[path] = zipfile.Path(path)
        return self._archives[path] / member_name

    def __getitem__(self, indices: list[int]) -> np.ndarray | str:
        """[B, R, R, 3] uint8, or an error message, to which `DataLoader` would add a traceback."""
        file_count = len(self._locations)
        files = [self._get_file(index % file_count) for index in indices]
        try:
            arrays = [read_square_image(file, self._resolution, self._limits) for file in files]
        except BadDataset as error:
            return error.detail
        pixels = torch.from_numpy(np.stack(arrays))
        return mirror_pixels(pixels, torch.tensor(indices) >= file_count).numpy()


def _keep_batch(batch: Any) -> Any:
    """Arrays are sent through a pipe. Tensors would need /dev/shm, which containers limit."""
    return batch


def prefetch_images(images: ImageDataset, index_batches: Iterable[list[int]]) -> Iterator[Tensor]:
    """Yield `images.get_images(indices)` for each batch, read ahead by worker processes."""
    loader = DataLoader(
        _BatchReader(images),
        batch_size=None,
        sampler=index_batches,
        num_workers=min(MAX_WORKER_COUNT, count_usable_cores()),
        collate_fn=_keep_batch,
        generator=torch.Generator(),  # the default would consume the step's random numbers
    )
    for batch in loader:
        if isinstance(batch, str):
            raise BadDataset(batch)
        yield pixels_to_images(torch.from_numpy(batch).to(images.device))
