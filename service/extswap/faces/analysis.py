"""Face analysis: detection, alignment, landmarks, visibility, age, gender and identity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.age_gender import encode_age_gender
from extswap.faces.align import warp_crop
from extswap.faces.alignment_search import (
    MAX_RESIDUAL,
    MIN_CONFIDENCE,
    RETRY_CONFIDENCE,
    compute_residual,
    get_quarter_turns,
    make_retry_transforms,
    matches_detection,
)
from extswap.faces.detect import Detection, detect_faces
from extswap.faces.embedding import EmbeddingNetwork, embed_with_mirror
from extswap.faces.fan import FanLandmarks
from extswap.faces.geometry import (
    CROP_SIZE,
    FloatArray,
    get_ffhq_transform,
    get_five_points,
    transform_points,
)
from extswap.faces.yunet import YuNet, load_yunet
from extswap.images.decode import DecodedImage
from extswap.networks.landmarks import LandmarkNetwork
from extswap.ops.images import pixels_to_images, resize_images
from extswap.runtime.batch import map_groups
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.rows import split_rows
from extswap.runtime.stages import time_stage

ALIGNMENT_CROP_SIZE = 128
ALIGNMENT_PASS_COUNT = 2  # one pass is not enough for a tilted head


class DetectedFace(NamedTuple):
    image: DecodedImage
    detection: Detection


@dataclass(frozen=True)
class AlignedFace:
    image: DecodedImage
    detection: Detection
    transform: FloatArray  # [3, 3], from the FFHQ crop's unit square to the image's pixels
    pixels: Tensor  # [256, 256, 3] uint8: the crop
    points: Tensor  # [79, 3], in fractions of the crop's side
    visibility: Tensor  # [1, S, S] in 0..1: where the face is not occluded
    age: float  # apparent, in years
    gender: float  # apparent, from 0 (feminine) to 1 (masculine)
    confidence: float  # 0..1 that the crop is the detection's face, upright; 1 if not verified

    @property
    def is_face(self) -> bool:
        """False for a rejected detection, such as a hand, which must not be listed or edited."""
        return self.confidence >= MIN_CONFIDENCE

    @property
    def image_landmarks(self) -> FloatArray:
        """[68, 2], in the image's pixels."""
        return transform_points(self.transform, self.points[:68].numpy())


class FaceLabels(NamedTuple):
    """The batched form of `AlignedFace`'s last five fields."""

    points: Tensor
    visibility: Tensor
    age: Tensor
    gender: Tensor
    confidence: Tensor


class Identity(NamedTuple):
    """What a swap takes from a person, with one row for each."""

    embedding: Tensor  # [N, D], of the identity encoder: E_id in the paper
    recogniser_embedding: Tensor  # [N, D], of the network behind the identity loss
    age_gender: Tensor  # [N, 2], from `encode_age_gender`


def predict_face_labels(network: LandmarkNetwork, images: Tensor) -> FaceLabels:
    """Analyze aligned `images`. All labels but the points are averaged with the mirror image's."""
    images = resize_images(images, network.config.input_size)
    output = network(torch.cat([images, images.flip(3)]))
    mask, mirrored_mask = output.mask_logits.sigmoid().chunk(2)
    age, gender = (x.view(2, -1).mean(0) for x in (output.age, output.gender_logit.sigmoid()))
    visibility = (mask + mirrored_mask.flip(3)) / 2
    logits = output.confidence_logit
    confidence = torch.ones_like(age) if logits is None else logits.view(2, -1).mean(0).sigmoid()
    return FaceLabels(output.points[: len(images)], visibility, age, gender, confidence)


def _reject_if_drifted(face: AlignedFace) -> AlignedFace:
    """An alignment that has left its detection describes something else, as does its mask."""
    if matches_detection(face.transform, face.points.numpy(), face.detection):
        return face
    return replace(face, confidence=0.0, visibility=torch.zeros_like(face.visibility))


def _needs_retry(face: AlignedFace) -> bool:
    residual = compute_residual(face.points.numpy())
    return not (face.confidence >= RETRY_CONFIDENCE and residual <= MAX_RESIDUAL)


def _make_retry_estimates(face: AlignedFace) -> list[tuple[DetectedFace, FloatArray]]:
    transforms = make_retry_transforms(face.transform, face.detection)
    return [(DetectedFace(face.image, face.detection), transform) for transform in transforms]


def _select_best_alignment(faces: Sequence[AlignedFace]) -> AlignedFace:
    """The detector's orientation is corrected too, because content screening uses it."""
    faces = [face for face in faces if face.visibility.any()] or faces  # prefer undrifted
    best = max(faces, key=lambda face: face.confidence - compute_residual(face.points.numpy()))
    detection = replace(best.detection, quarter_turns=get_quarter_turns(best.transform))
    return replace(best, detection=detection)


def _embed_pixels(network: EmbeddingNetwork, pixels: Tensor, points: Tensor) -> Tensor:
    return embed_with_mirror(network, pixels_to_images(pixels), points)


class FaceAnalyzer:
    """`find_faces`, then `align_faces` and `embed_identities`, which batch any number of faces.

    `detector_path` names a YuNet model, and `use_fan` takes the 68 landmarks from FAN.
    """

    def __init__(
        self,
        components: ModelComponents,
        executor: DeviceExecutor,
        detector_path: Path | None = None,
        use_fan: bool = False,
    ):
        self._components = components
        self._executor = executor
        self._detector_path = detector_path
        self._use_fan = use_fan

    @cached_property
    def _yunet(self) -> YuNet:
        return load_yunet(self._detector_path)

    @cached_property
    def _fan(self) -> FanLandmarks | None:
        return FanLandmarks(self._executor.device) if self._use_fan else None

    @property
    def verifies_faces(self) -> bool:
        """Whether alignment can reject detections. The confidence is not calibrated for FAN."""
        return self._components.landmarks.config.has_confidence and not self._use_fan

    def load_models(self) -> None:
        _ = self._yunet, self._fan

    def find_faces(
        self, image: DecodedImage, required_count: int | None = None
    ) -> list[DetectedFace]:
        """Detections from the largest down. The search may stop once it has `required_count`."""
        yunet = partial(self._executor.threads.run_openmp, self._yunet)
        with time_stage("detect"):
            detections = detect_faces(yunet, image, required_count)
        return [DetectedFace(image, detection) for detection in detections]

    def align_faces(self, faces: Sequence[DetectedFace]) -> list[AlignedFace]:
        """One result for each detection, including rejected ones: see `AlignedFace.is_face`."""
        transforms = get_ffhq_transform(np.stack([face.detection.five_points for face in faces]))
        aligned = self._refine_alignments(list(zip(faces, transforms, strict=True)))
        if not self.verifies_faces:
            return aligned
        indices = [index for index, face in enumerate(aligned) if _needs_retry(face)]
        retries = [_make_retry_estimates(aligned[index]) for index in indices]
        results = map_groups(self._refine_alignments, retries)
        for index, candidates in zip(indices, results, strict=True):
            aligned[index] = _select_best_alignment(candidates)
        return aligned

    def _refine_alignments(
        self, estimates: Sequence[tuple[DetectedFace, FloatArray]]
    ) -> list[AlignedFace]:
        """Refine each estimated crop transform to an FFHQ crop, and analyze that crop."""
        run_network = partial(self._executor.run, "landmarks", is_compute_intensive=self._use_fan)
        faces = [face for face, _ in estimates]
        transforms = np.stack([transform for _, transform in estimates])
        for _ in range(ALIGNMENT_PASS_COUNT):
            pixels = self._warp_crops(faces, transforms, ALIGNMENT_CROP_SIZE)
            five_points = get_five_points(run_network(self._predict_points, pixels).numpy())
            transforms = get_ffhq_transform(transform_points(transforms, five_points))
        pixels = self._warp_crops(faces, transforms, CROP_SIZE)
        points, visibility, ages, genders, confidences = run_network(
            self._predict_face_labels, pixels
        )
        scalars = ages.tolist(), genders.tolist(), confidences.tolist()
        columns = transforms, pixels, points, visibility, *scalars
        aligned = [
            AlignedFace(face.image, face.detection, *row)
            for face, *row in zip(faces, *columns, strict=True)
        ]
        return list(map(_reject_if_drifted, aligned)) if self.verifies_faces else aligned

    def embed_identities(
        self, faces: Sequence[AlignedFace], use_recogniser: bool = False
    ) -> list[Identity]:
        """Without `use_recogniser`, which costs a pass, both embeddings are the encoder's."""
        pixels = torch.stack([face.pixels for face in faces])
        points = torch.stack([face.points for face in faces])

        def embed(network: EmbeddingNetwork) -> Tensor:
            function = partial(_embed_pixels, network)
            return self._executor.run("identity", function, pixels, points)

        embedding = recogniser_embedding = embed(self._components.identity)
        if use_recogniser and self._components.has_recogniser:
            recogniser_embedding = embed(self._components.recogniser)
        age_gender = encode_age_gender(*torch.tensor([[f.age, f.gender] for f in faces]).T)
        return split_rows(Identity(embedding, recogniser_embedding, age_gender), 1)

    def _warp_crops(
        self, faces: Sequence[DetectedFace], transforms: FloatArray, size: int
    ) -> Tensor:
        def warp(index: int) -> np.ndarray:
            return warp_crop(faces[index].image, transforms[index], size)

        with time_stage("align"):
            crops = self._executor.threads.map_host(warp, range(len(faces)))
        return torch.from_numpy(np.stack(crops))

    def _predict_points(self, pixels: Tensor) -> Tensor:
        if self._fan:
            return self._fan(pixels)
        return self._components.landmarks(pixels_to_images(pixels)).points

    def _predict_face_labels(self, pixels: Tensor) -> FaceLabels:
        labels = predict_face_labels(self._components.landmarks, pixels_to_images(pixels))
        if self._fan:
            labels.points[:, :68, :2] = self._fan(pixels)
            labels.confidence.fill_(1)
        return labels
