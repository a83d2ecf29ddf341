"""Warping between an image and an aligned crop. Only the face's region is read or written."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from extswap.faces.geometry import FloatArray, get_side_length, transform_points
from extswap.images.decode import DecodedImage, Pixels

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
Box = tuple[int, int, int, int]  # left, top, right, bottom


def _make_affine(scale_x: float, scale_y: float, left: float = 0, top: float = 0) -> FloatArray:
    return np.array([[scale_x, 0, left], [0, scale_y, top], [0, 0, 1]], float)


def _warp_affine(
    pixels: NDArray, to_input: FloatArray, size: tuple[int, int], border_mode: int
) -> NDArray:
    """`to_input` uses continuous coordinates, whereas OpenCV's integers are pixel centers."""
    matrix = _make_affine(1, 1, -0.5, -0.5) @ to_input @ _make_affine(1, 1, 0.5, 0.5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix[:2], size, flags=flags, borderMode=border_mode)


def _get_bounding_box(points: FloatArray, image: DecodedImage, margin: float) -> Box:
    """The box around `points`, clipped to `image` and at least 1 px in size."""
    size = np.array(image.rgb.size)
    left, top = corner = np.floor(points.min(0) - margin).clip(0, size - 1).astype(int)
    right, bottom = np.ceil(points.max(0) + margin).clip(corner + 1, size).astype(int)
    return int(left), int(top), int(right), int(bottom)


def warp_crop(image: DecodedImage, transform: FloatArray, size: int) -> Pixels:
    """The crop of `transform` as [size, size, 3] in sRGB, antialiased, replicating the border."""
    stride = max(1.0, float(get_side_length(transform)) / size)
    box = _get_bounding_box(transform_points(transform, UNIT_SQUARE), image, margin=2 * stride)
    left, top, right, bottom = box
    width, height = (max(1, round(side / stride)) for side in (right - left, bottom - top))
    region = image.rgb.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=2)
    region_to_image = _make_affine((right - left) / width, (bottom - top) / height, left, top)
    to_region = np.linalg.inv(region_to_image) @ transform @ _make_affine(1 / size, 1 / size)
    crop = _warp_affine(np.asarray(region), to_region, (size, size), cv2.BORDER_REPLICATE)
    return image.to_srgb(crop)


def paste_crop(
    image: DecodedImage, transform: FloatArray, original: Pixels, edited: Pixels
) -> None:
    """Add a crop's edit, `edited - original`, to `image`. Unedited pixels stay bit-exact."""
    delta = image.from_srgb(edited).astype(np.float32) - image.from_srgb(original)
    x, y, width, height = cv2.boundingRect(np.asarray(delta.any(2), np.uint8))
    crop_to_image = transform @ _make_affine(1 / len(original), 1 / len(original))
    corners = transform_points(crop_to_image @ _make_affine(width, height, x, y), UNIT_SQUARE)
    left, top, right, bottom = box = _get_bounding_box(corners, image, margin=2)
    to_crop = np.linalg.inv(crop_to_image) @ _make_affine(1, 1, left, top)
    delta = _warp_affine(delta, to_crop, (right - left, bottom - top), cv2.BORDER_CONSTANT)
    region = cv2.add(np.asarray(image.rgb.crop(box)), delta, dtype=cv2.CV_8U)
    image.rgb.paste(Image.fromarray(region), box)
