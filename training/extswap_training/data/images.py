"""Square images, kept in memory if they fit and read on demand otherwise."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from extswap.errors import ExtswapError
from extswap.images.decode import decode_image
from extswap.images.limits import ImageLimits
from extswap.ops.images import pixels_to_images
from extswap_training.data.files import (
    READ_ERRORS,
    DatasetFile,
    list_image_names,
    open_dataset_root,
)
from extswap_training.errors import BadDataset

MAX_IN_MEMORY_BYTES = 4 * 2**30


def read_square_image(file: DatasetFile, resolution: int, limits: ImageLimits) -> np.ndarray:
    """[resolution, resolution, 3] uint8, in sRGB."""
    try:
        decoded = decode_image(file.read_bytes(), "file", limits)
    except (ExtswapError, *READ_ERRORS) as error:
        raise BadDataset(f"Cannot read {file}: {getattr(error, 'detail', error)}") from None
    width, height = decoded.rgb.size
    if width != height:
        raise BadDataset(
            f"{file} is not square ({width} x {height}). Align photos with: extswap-train dataset"
        )
    image = decoded.rgb.resize((resolution, resolution), Image.Resampling.LANCZOS)
    return decoded.to_srgb(np.asarray(image))


def mirror_pixels(pixels: Tensor, is_mirrored: Tensor) -> Tensor:
    """Flip the selected items of [B, R, R, 3] horizontally, in place."""
    pixels[is_mirrored] = pixels[is_mirrored].flip(2)
    return pixels


class ImageDataset:
    """Batched random access to N files. Index i + N is the mirror image of index i."""

    def __init__(
        self,
        files: Sequence[DatasetFile],
        resolution: int,
        device: torch.device,
        limits: ImageLimits | None = None,
    ):
        self.files, self.resolution, self.device = files, resolution, device
        self.limits = limits or ImageLimits()
        self._executor = ThreadPoolExecutor()
        self._pixels: Tensor | None = None
        if 3 * len(files) * resolution**2 <= MAX_IN_MEMORY_BYTES:
            pixels = torch.empty(len(files), resolution, resolution, 3, dtype=torch.uint8)
            for indices in tqdm(torch.arange(len(files)).split(256), "reading", disable=None):
                pixels[indices] = self._read_files(indices)
            self._pixels = pixels

    @property
    def is_in_memory(self) -> bool:
        return self._pixels is not None

    def _read_files(self, file_indices: Tensor) -> Tensor:
        arrays = self._executor.map(
            lambda index: read_square_image(self.files[index], self.resolution, self.limits),
            file_indices.tolist(),
        )
        return torch.from_numpy(np.stack(list(arrays)))

    def get_pixels(self, indices: Tensor) -> Tensor:
        """[B, R, R, 3] uint8, on the device of `indices`."""
        device, indices = indices.device, indices.cpu()
        file_indices = indices % len(self.files)
        if self._pixels is None:
            pixels = self._read_files(file_indices)
        else:
            pixels = self._pixels[file_indices]
        return mirror_pixels(pixels, indices >= len(self.files)).to(device)

    def get_images(self, indices: Tensor) -> Tensor:
        """[B, 3, R, R] in -1..1."""
        return pixels_to_images(self.get_pixels(indices))


def load_image_dataset(
    paths: Sequence[Path], resolution: int, device: torch.device, limits: ImageLimits | None = None
) -> ImageDataset:
    roots = map(open_dataset_root, paths)
    files = [root / name for root in roots for name in list_image_names(root)]
    return ImageDataset(files, resolution, device, limits)
