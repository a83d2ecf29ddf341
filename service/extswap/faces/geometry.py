"""Landmark groups, and the crop transforms that landmarks define.

Coordinates are continuous: pixel (0, 0) has its center at (0.5, 0.5). A *crop transform* is the 3x3
similarity that maps a crop's unit square into the image. Functions accept leading batch axes.
"""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
ComplexArray = NDArray[np.complexfloating]

CROP_SIZE = 256  # of the FFHQ-aligned crop that the networks analyze

JAW = list(range(17))
BROWS = [list(range(17, 22)), list(range(22, 27))]
NOSE = list(range(27, 36))
EYES = [list(range(36, 42)), list(range(42, 48))]
LIPS = list(range(48, 60))
INNER_LIPS = list(range(60, 68))
IRISES = [68, 69]
FOREHEAD = list(range(70, 79))
OUTLINE = JAW + FOREHEAD[::-1]
NOSE_TIP, MOUTH_CORNERS = 30, [48, 54]

# Eyes, nose tip and mouth corners, image-left first, in the unit square.
ARCFACE_TEMPLATE = (
    np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366],
              [41.5493, 92.3655], [70.7299, 92.2041]]) + 0.5
) / 112  # fmt: skip


def _to_complex(points: FloatArray) -> ComplexArray:
    return points[..., 0] + 1j * points[..., 1]


def make_similarity(side: ComplexArray, origin: ComplexArray) -> FloatArray:
    """The matrix of p -> side * p + origin, with points as complex numbers."""
    zero = np.zeros_like(side.real)
    entries = [side.real, -side.imag, origin.real, side.imag, side.real, origin.imag]
    return np.stack([*entries, zero, zero, zero + 1], -1).reshape(*side.shape, 3, 3)


def transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Apply a [..., 3, 3] `matrix` to the x and y of [..., P, 2 or 3] `points`."""
    return points[..., :2] @ matrix[..., :2, :2].swapaxes(-1, -2) + matrix[..., None, :2, 2]


def get_side_length(transform: FloatArray) -> FloatArray:
    """The side of a crop, in the image's units."""
    return np.hypot(transform[..., 0, 0], transform[..., 1, 0])


def get_five_points(landmarks: FloatArray) -> FloatArray:
    """[..., 68 or more, 2 or 3] -> [..., 5, 2]: eye centers, nose tip and mouth corners."""
    eyes = [landmarks[..., eye, :2].mean(-2, keepdims=True) for eye in EYES]
    return np.concatenate([*eyes, landmarks[..., [NOSE_TIP, *MOUTH_CORNERS], :2]], -2)


def compute_yaw_degrees(landmarks: FloatArray) -> FloatArray:
    """[..., 68 or more, 3] -> [...]: the absolute slope in depth between the jaw's two ends.

    It underestimates large angles: a full profile measures about 50 to 70 degrees.
    """
    across = landmarks[..., JAW[-3:], :].mean(-2) - landmarks[..., JAW[:3], :].mean(-2)
    return np.degrees(np.arctan2(abs(across[..., 2]), np.hypot(across[..., 0], across[..., 1])))


def get_ffhq_transform(five_points: FloatArray) -> FloatArray:
    """The crop transform of FFHQ's alignment, which is also that of the generator's images."""
    left_eye, right_eye, _, mouth_left, mouth_right = np.moveaxis(_to_complex(five_points), -1, 0)
    eye_center = (left_eye + right_eye) / 2
    eye_to_eye, eye_to_mouth = right_eye - left_eye, (mouth_left + mouth_right) / 2 - eye_center
    direction = np.exp(1j * np.angle(eye_to_eye - 1j * eye_to_mouth))
    half_side = direction * np.maximum(2 * abs(eye_to_eye), 1.8 * abs(eye_to_mouth))
    return make_similarity(2 * half_side, eye_center + 0.1 * eye_to_mouth - half_side * (1 + 1j))


def get_arcface_transform(five_points: FloatArray) -> FloatArray:
    """The crop transform that face recognisers expect: the least-squares fit of their template."""
    template, points = _to_complex(ARCFACE_TEMPLATE), _to_complex(five_points)
    centered = template - template.mean()
    side = (points * centered.conj()).sum(-1) / (abs(centered) ** 2).sum()
    return make_similarity(side, points.mean(-1) - side * template.mean())
