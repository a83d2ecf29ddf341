"""Multi-scale face detection at any orientation, in a deterministic order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from extswap.faces.geometry import FloatArray
from extswap.faces.yunet import YuNet
from extswap.images.decode import DecodedImage, Pixels

PYRAMID_SIDES = (256, 768, 2500)  # each pyramid level's area is at most the square of its side
FINEST_SCALE = 0.7  # enough for a 40 px face
RELIABLE_FACE_SIZE = 56  # px in a level: no level misses a face of this size
PADDING = 24  # px around each level, for faces at the border
CONFIDENT_SCORE = 0.92  # upside-down faces score up to 0.91
MIN_SCORE = 0.75
UPRIGHT_SCORE_BONUS = 0.015
RECHECK_SIZE = 96  # of the crop in which a low-scoring face is detected again
MIN_IMAGE_SIDE, MAX_LEVEL_SIDE = 12, 12_000
MIN_OPACITY = 0.1  # image editors keep the colors of erased, fully transparent pixels


@dataclass(frozen=True)
class Detection:
    score: float
    corners: FloatArray  # [2, 2]: the box's top left and bottom right
    five_points: FloatArray  # [5, 2]: eyes, nose tip and mouth corners
    quarter_turns: int  # the counterclockwise rotation that makes the face upright

    @property
    def size(self) -> float:
        """The square root of the box's area."""
        return math.sqrt((self.corners[1] - self.corners[0]).prod())

    @property
    def box(self) -> tuple[int, int, int, int]:
        left, top, right, bottom = self.corners.astype(int).ravel().tolist()
        return left, top, right, bottom

    def rescale(self, scale: FloatArray | float, offset: FloatArray | float) -> "Detection":
        corners, points = self.corners * scale + offset, self.five_points * scale + offset
        return replace(self, corners=corners, five_points=points)

    def is_near(self, other: "Detection") -> bool:
        """Whether the faces can touch. A face can extend a little beyond its box."""
        gaps = np.maximum(self.corners[0] - other.corners[1], other.corners[0] - self.corners[1])
        return bool(gaps.max() < 0.1 * (self.size + other.size))

    def overlaps(self, other: "Detection") -> bool:
        """Whether the boxes share more than half of the smaller one."""
        low = np.maximum(self.corners[0], other.corners[0])
        high = np.minimum(self.corners[1], other.corners[1])
        return bool((high - low).clip(0).prod() > 0.5 * min(self.size, other.size) ** 2)


def _sort_by_score(faces: Iterable[Detection]) -> list[Detection]:
    return sorted(faces, key=lambda face: -face.score)


def _detect_rotated(yunet: YuNet, bgr: Pixels, quarter_turns: int) -> list[Detection]:
    """Detect in the rotated image, and return coordinates in the unrotated one."""
    rotated = np.ascontiguousarray(np.rot90(bgr, quarter_turns))
    output = yunet(rotated)
    points = np.concatenate([output.corners, output.five_points], 1)
    height, width = rotated.shape[:2]
    for _ in range(quarter_turns):
        points = np.stack([height - points[..., 1], points[..., 0]], -1)
        height, width = width, height
    return [
        Detection(float(score), np.sort(face[:2], 0), face[2:], quarter_turns)
        for score, face in zip(output.scores, points, strict=True)
    ]


def _resolve_orientation(yunet: YuNet, bgr: Pixels, face: Detection) -> Detection:
    """YuNet finds many rotated faces, but with wrong points. Keep the best of four rotations."""
    if face.score >= CONFIDENT_SCORE:
        return face
    stride = 1.8 * face.size / RECHECK_SIZE
    origin = face.corners.mean(0) - stride * RECHECK_SIZE / 2
    matrix = np.column_stack([np.eye(2) * stride, origin + stride / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = np.asarray(cv2.warpAffine(bgr, matrix, (RECHECK_SIZE,) * 2, flags=flags), np.uint8)
    in_crop = [found for turns in range(4) for found in _detect_rotated(yunet, crop, turns)]
    in_level = [found.rescale(stride, origin) for found in in_crop]
    candidates = [face, *(found for found in in_level if found.overlaps(face))]
    return max(candidates, key=lambda c: c.score + UPRIGHT_SCORE_BONUS * (c.quarter_turns == 0))


def _detect_level(yunet: YuNet, image: DecodedImage, scale: float) -> list[Detection]:
    """The faces at one pyramid level, highest score first, in the image's pixels."""
    rgb = image.downscale(scale * max(image.rgb.size))
    bgr = np.pad(rgb[..., ::-1], [(PADDING,) * 2, (PADDING,) * 2, (0, 0)], constant_values=128)

    def detect_at(quarter_turns: int) -> list[Detection]:
        faces = [face for face in _detect_rotated(yunet, bgr, quarter_turns) if face.size]
        faces = [_resolve_orientation(yunet, bgr, face) for face in faces]
        return _sort_by_score(face for face in faces if face.score >= MIN_SCORE)

    faces = detect_at(0)
    if not faces or faces[0].quarter_turns:
        faces = _sort_by_score(faces + detect_at(faces[0].quarter_turns if faces else 1))
    stride = np.array(image.rgb.size) / rgb.shape[1::-1]
    return [face.rescale(stride, -PADDING * stride) for face in faces]


def _get_pyramid_scales(image: DecodedImage) -> list[float]:
    side = math.sqrt(image.rgb.width * image.rgb.height)
    finest = min(1, max(PYRAMID_SIDES[1] / side, FINEST_SCALE), PYRAMID_SIDES[2] / side)
    finest = min(finest, MAX_LEVEL_SIDE / max(image.rgb.size))
    coarser = [level / side for level in PYRAMID_SIDES[:2] if 1.4 * level / side < finest]
    return [*coarser, finest]


def _is_opaque(image: DecodedImage, face: Detection) -> bool:
    return not image.alpha or bool(
        np.asarray(image.alpha.crop(face.box)).mean() > 255 * MIN_OPACITY
    )


def detect_faces(
    yunet: YuNet, image: DecodedImage, required_count: int | None = None
) -> list[Detection]:
    """Faces from the largest down, and from left to right among equals.

    Levels run from coarse to fine, and each adds only faces too small for the previous one. The
    search can therefore stop at `required_count` faces, and they keep the indices of a full search.
    """
    if min(image.rgb.size) < MIN_IMAGE_SIDE:
        return []
    faces: list[Detection] = []
    max_size = math.inf
    for scale in _get_pyramid_scales(image):
        for face in _detect_level(yunet, image, scale):
            face = replace(face, corners=face.corners.round().clip(0, image.rgb.size))
            is_new = 0 < face.size < max_size and not any(map(face.overlaps, faces))
            if is_new and _is_opaque(image, face):
                faces.append(face)
        max_size = RELIABLE_FACE_SIZE / scale
        if required_count and sum(face.size >= max_size for face in faces) >= required_count:
            break
    return sorted(faces, key=lambda face: (-face.size, *face.corners[0]))
