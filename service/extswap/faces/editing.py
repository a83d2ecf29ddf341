"""Applies the fusion network's edit to an image, at that image's own resolution.

Below the network's resolution, the edit is its output. Above it, the image keeps its own detail,
moved by the alignment flow: all of it where the network keeps the target, such as in the eyes and
teeth, and only the grain elsewhere.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from extswap.faces.align import paste_crop, warp_crop
from extswap.faces.fusion import WINDOW_LEFT, WINDOW_TOP, FaceEdit
from extswap.faces.geometry import CROP_SIZE, FloatArray
from extswap.faces.texture import (
    BLUR_SIGMAS,
    blur_array,
    extract_grain,
    get_working_size,
    interpolate_sharpness,
    measure_sharpness,
    resize_array,
)
from extswap.images.decode import DecodedImage
from extswap.networks.fusion import WINDOW_SIZE

SHARPNESS_TOLERANCE = 1.25  # the new face may have more edges than the target
WINDOW_TO_CROP = (
    np.array([[WINDOW_SIZE, 0, WINDOW_LEFT], [0, WINDOW_SIZE, WINDOW_TOP], [0, 0, CROP_SIZE]])
    / CROP_SIZE
)


def _enlarge(field: NDArray, size: int) -> NDArray:
    """[S, S, C] -> [size, size, C]. Bilinear, so that weights stay in range and zeros stay zero."""
    return cv2.resize(field, (size, size), interpolation=cv2.INTER_LINEAR).reshape(size, size, -1)


def _limit_sharpness(change: NDArray, target: NDArray, mask: NDArray) -> NDArray:
    """Blur `change` if it would make the face sharper than `target`, as in a defocused photo."""
    max_sharpness = SHARPNESS_TOLERANCE * measure_sharpness(target, mask)
    softened = (target + blur_array(change, sigma * CROP_SIZE / 128) for sigma in BLUR_SIGMAS)
    return interpolate_sharpness(target + change, softened, max_sharpness, mask) - target


def _compute_detail_change(
    target: NDArray, coarse_target: NDArray, flow: NDArray, weight: NDArray, mask: NDArray
) -> NDArray:
    """The change to the band of `target` that lies above the network's resolution."""
    size = len(target)
    detail = target - resize_array(coarse_target, size)
    offsets = _enlarge(flow * (size / WINDOW_SIZE), size)
    moved_detail = cv2.remap(detail, offsets, None, cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP)
    grain = extract_grain(moved_detail, mask[..., 0])
    return grain + _enlarge(weight, size) * (moved_detail - grain) - detail


def apply_face_edit(image: DecodedImage, transform: FloatArray, edit: FaceEdit, row: int) -> None:
    """Apply one `row` of `edit` in place, at the FFHQ crop `transform`."""
    delta, flow, weight, mask = (x[row].permute(1, 2, 0).contiguous().numpy() for x in edit)
    window_transform = transform @ WINDOW_TO_CROP
    size = get_working_size(window_transform)
    original = warp_crop(image, window_transform, size)
    target = original.astype(np.float32)
    coarse_target = resize_array(target, WINDOW_SIZE)
    change = resize_array(_limit_sharpness(127.5 * delta, coarse_target, mask[..., 0]), size)
    if size > WINDOW_SIZE:
        change += _compute_detail_change(target, coarse_target, flow, weight, mask)
    edited = (target + _enlarge(mask, size) * change).round().clip(0, 255).astype(np.uint8)
    paste_crop(image, window_transform, original, edited)
