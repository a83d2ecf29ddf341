"""Resampling, sharpness and grain of face crops, as [S, S, C] float arrays in 0..255."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from extswap.faces.geometry import FloatArray, get_side_length

MIN_WORKING_SIZE, MAX_WORKING_SIZE = 16, 1024  # finer detail than this stays as in the image
BLUR_SIGMAS = (0.1, 0.6, 1.0, 1.6, 2.5)  # in pixels of a 128 px face
GRAIN_LIMIT = 3.0  # in median amplitudes: stronger detail is an edge of the target's face


def resize_array(image: NDArray, size: int) -> NDArray:
    method = cv2.INTER_AREA if size < len(image) else cv2.INTER_CUBIC
    return cv2.resize(image, (size, size), interpolation=method)


def blur_array(image: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def convert_to_gray(image: NDArray) -> NDArray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def get_working_size(transform: FloatArray) -> int:
    """The resolution at which to edit a crop: that of the image, within limits."""
    return int(
        np.clip(round(float(get_side_length(transform))), MIN_WORKING_SIZE, MAX_WORKING_SIZE)
    )


def measure_sharpness(image: NDArray, alpha: NDArray) -> float:
    return float((np.abs(cv2.Laplacian(convert_to_gray(image), -1, ksize=3)) * alpha).sum())


def interpolate_sharpness(
    sharper: NDArray, candidates: Iterable[NDArray], max_sharpness: float, alpha: NDArray
) -> NDArray:
    """The sharpest image within `max_sharpness`, from `sharper` along ever softer `candidates`."""
    high = measure_sharpness(sharper, alpha)
    for softer in candidates:
        if (low := measure_sharpness(softer, alpha)) <= max_sharpness:
            weight = min((max_sharpness - low) / max(high - low, 1e-6), 1)
            return softer + np.float32(weight) * (sharper - softer)
        sharper, high = softer, low
    return sharper


def measure_amplitude(detail: NDArray, alpha: NDArray) -> float:
    """The median amplitude of `detail` inside the face."""
    amplitudes = np.abs(cv2.resize(detail, alpha.shape, interpolation=cv2.INTER_NEAREST))
    return float(np.median(amplitudes[alpha >= alpha.max() / 2])) + 1e-3


def extract_grain(detail: NDArray, alpha: NDArray) -> NDArray:
    """Clip `detail`, and attenuate it near edges, which clipping alone would leave visible."""
    limit = GRAIN_LIMIT * measure_amplitude(detail, alpha)
    activity = blur_array(np.abs(convert_to_gray(detail)), len(detail) / 200)
    attenuation = np.minimum(1, (0.6 * limit / (activity + 1e-3)) ** 2)
    return detail.clip(-limit, limit) * attenuation[..., None]
