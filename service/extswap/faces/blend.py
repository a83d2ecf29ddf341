"""Blending for models without a fusion network: matches the image's sharpness and grain."""

import cv2
import numpy as np
from numpy.typing import NDArray

from extswap.faces.align import paste_crop, warp_crop
from extswap.faces.geometry import FloatArray
from extswap.faces.texture import (
    BLUR_SIGMAS,
    blur_array,
    convert_to_gray,
    extract_grain,
    get_working_size,
    interpolate_sharpness,
    measure_amplitude,
    measure_sharpness,
    resize_array,
)
from extswap.images.decode import DecodedImage

FLOW_SIZE = 128  # the resolution of the optical flow
SHARPNESS_TOLERANCE = 1.1  # the generated face may have more edges than the target


def _match_sharpness(face: NDArray, target: NDArray, alpha: NDArray) -> NDArray:
    """Search from a sharpened `face` through `BLUR_SIGMAS` for the sharpness of `target`."""

    target_sharpness = SHARPNESS_TOLERANCE * measure_sharpness(target, alpha)
    sharpened = 1.5 * face - 0.5 * blur_array(face, 0.8)
    softened = (blur_array(face, sigma * len(face) / 128) for sigma in BLUR_SIGMAS)
    return interpolate_sharpness(sharpened, softened, target_sharpness, alpha)


def _compute_edge_agreement(first: NDArray, second: NDArray) -> NDArray:
    """Per pixel, from 0 to 1: how well the edges of two gray images correlate."""
    a, b = (image - blur_array(image, 1.5) for image in (first, second))
    correlation = 2 * blur_array(a * b, 1.2) / (blur_array(a * a + b * b, 1.2) + 1)
    return (2.5 * correlation - 1.0).clip(0, 1)


def _transfer_detail(
    face: NDArray, coarse_target: NDArray, target: NDArray, alpha: NDArray
) -> NDArray:
    """The detail of `target` above the generator's resolution.

    Grain transfers everywhere. Lashes, teeth and other edges follow the optical flow, and transfer
    only where both faces then agree, which prevents ghosting.
    """
    size = len(target)
    detail = target - resize_array(coarse_target, size)
    gray_face, gray_target = (
        resize_array(convert_to_gray(image), min(len(face), FLOW_SIZE))
        for image in (face, coarse_target)
    )
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    zero_flow = np.zeros((*gray_face.shape, 2), np.float32)
    flow = estimator.calc(
        cv2.convertScaleAbs(gray_face), cv2.convertScaleAbs(gray_target), zero_flow
    )

    def apply_flow(image: NDArray) -> NDArray:
        offsets = resize_array(flow, len(image)) * (len(image) / len(flow))
        method = cv2.INTER_NEAREST if len(image) > 2 * len(flow) else cv2.INTER_LINEAR
        return cv2.remap(image, offsets, None, method | cv2.WARP_RELATIVE_MAP)

    agreement = _compute_edge_agreement(gray_face, apply_flow(gray_target))
    weight = resize_array(agreement, size).clip(0, 1)[..., None]
    grain = extract_grain(detail, alpha)
    return grain + weight * (apply_flow(detail) - grain)


def _compute_missing_grain(face: NDArray, target: NDArray, alpha: NDArray) -> NDArray:
    """The grain to add to `face` to reach the noise level of `target`."""
    face_detail, target_detail = (image - blur_array(image, 1) for image in (face, target))
    ratio = measure_amplitude(face_detail, alpha) / measure_amplitude(target_detail, alpha)
    return max(0, 1 - ratio**2) ** 0.5 * extract_grain(target_detail, alpha)


def blend_face(image: DecodedImage, transform: FloatArray, face: NDArray, alpha: NDArray) -> None:
    """Composite `face`, [R, R, 3] floats in 0..255, with `alpha`, [R, R], into `image` in place."""
    size = get_working_size(transform)
    original = warp_crop(image, transform, size)
    target = original.astype(np.float32)
    coarse_size = min(size, len(face))
    face, coarse_target, coarse_alpha = (
        resize_array(x, coarse_size) for x in (face, target, alpha)
    )
    face = _match_sharpness(face, coarse_target, coarse_alpha)
    edited = resize_array(face, size)
    if size > coarse_size:
        edited += _transfer_detail(face, coarse_target, target, coarse_alpha)
    if size < 1.5 * coarse_size:
        edited += _compute_missing_grain(edited, target, coarse_alpha)
    alpha = cv2.resize(alpha, (size, size), interpolation=cv2.INTER_LINEAR)[..., None]
    edited = (target + alpha * (edited - target)).round().clip(0, 255).astype(np.uint8)
    paste_crop(image, transform, original, edited)
