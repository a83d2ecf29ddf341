"""Contact sheets: grids of sample images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from extswap.images.decode import DecodedImage
from extswap.images.encode import encode_image
from extswap.images.provenance import SourceType
from extswap.ops.images import images_to_pixels, resize_images

MAX_TILE_SIZE = 256


def save_contact_sheet(rows: Sequence[Tensor], path: Path) -> np.ndarray:
    """Write rows of [N, 3, S, S] images in -1..1 as one PNG, and return its [H, W, 3] pixels."""
    tile_size = min(max(row.shape[-1] for row in rows), MAX_TILE_SIZE)
    tiles = torch.cat([resize_images(row.float(), tile_size).cpu() for row in rows])
    pixels = images_to_pixels(make_grid(tiles, len(rows[0]), padding=0)[None])[0].numpy()
    image = DecodedImage(Image.fromarray(pixels))
    path.write_bytes(encode_image(image, "png", SourceType.EDITED, None))
    return pixels


def draw_landmarks(images: Tensor, points: Tensor) -> Tensor:
    """A copy of `images` with a green pixel at each of [N, P, 2 or 3] points in the unit square."""
    size = images.shape[-1]
    x, y = (points[..., :2] * size).long().clamp(0, size - 1).unbind(2)
    annotated = images.clone()
    annotated[torch.arange(len(images))[:, None], :, y, x] = images.new_tensor([-1, 1, -1])
    return annotated
