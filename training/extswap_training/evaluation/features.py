"""The features of an image's largest face, from the bundle's networks, the teacher and dlib."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.errors import NoFace
from extswap.faces.align import warp_crop
from extswap.faces.analysis import AlignedFace, FaceAnalyzer
from extswap.faces.geometry import (
    CROP_SIZE,
    FloatArray,
    get_arcface_transform,
    get_five_points,
    get_side_length,
    transform_points,
)
from extswap.faces.selection import align_largest_face
from extswap.images.decode import DecodedImage, Pixels, decode_image
from extswap.images.limits import ImageLimits
from extswap.networks.identity import INPUT_SIZE
from extswap.ops.images import images_to_pixels, pixels_to_images
from extswap_training.engine.pretrained import Teacher
from extswap_training.evaluation.dlib_evaluator import DlibEvaluator, DlibFeatures


@dataclass(frozen=True)
class FaceFeatures:
    """Coordinates are in pixels of `image`."""

    image: Tensor  # [1, 3, 256, 256] in -1..1, as float16 to save memory
    points: FloatArray  # [79, 3], from the bundle's landmark network
    age: float
    gender: float
    recogniser_embedding: Tensor  # [D], from `FeatureExtractor.recogniser`
    encoder_embedding: Tensor  # [D], from the bundle's identity encoder
    dlib: DlibFeatures
    patch_points: NDArray  # [68, 2], from `DlibEvaluator.refit_points`: they locate the patches

    @property
    def pixels(self) -> Pixels:
        """[256, 256, 3]. The conversion from float16 is exact."""
        return images_to_pixels(self.image.float())[0].numpy()


def _get_image_points(face: AlignedFace) -> FloatArray:
    """[79, 3] landmarks, with all three axes in the image's pixels."""
    points = face.points.numpy()
    depths = points[:, 2:] * get_side_length(face.transform)
    return np.hstack([transform_points(face.transform, points), depths])


class FeatureExtractor:
    """`recogniser` is the teacher or, without `teacher_path`, the bundle's own recogniser."""

    def __init__(
        self,
        components: ModelComponents,
        analyzer: FaceAnalyzer,
        limits: ImageLimits,
        teacher_path: Path | None,
    ):
        self.components = components
        self.limits = limits
        self.has_teacher = teacher_path is not None
        self.recogniser: torch.nn.Module
        if teacher_path:
            self.recogniser = Teacher(teacher_path, components.device)
            self.recogniser_name = teacher_path.stem
        else:
            self.recogniser = components.recogniser
            network_name = "recogniser" if components.has_recogniser else "identity encoder"
            self.recogniser_name = f"the model's own {network_name}"
        self._analyzer = analyzer
        self._dlib = DlibEvaluator()

    def decode_resized(self, data: bytes) -> DecodedImage:
        """Decode an image file at 256 px, the size at which all figures are measured."""
        decoded = decode_image(data, "image", self.limits)
        decoded.rgb = decoded.rgb.resize((CROP_SIZE, CROP_SIZE), Image.Resampling.LANCZOS)
        return decoded

    @torch.no_grad()
    def extract_features(self, data: bytes) -> FaceFeatures | None:
        """Return None if the image file `data` contains no face."""
        decoded = self.decode_resized(data)
        try:
            face = align_largest_face(self._analyzer, decoded)
        except NoFace:
            return None
        points = _get_image_points(face)
        crop = warp_crop(decoded, get_arcface_transform(get_five_points(points)), INPUT_SIZE)
        crops = pixels_to_images(torch.tensor(crop)[None]).to(self.components.device)
        pixels = decoded.to_srgb(np.array(decoded.rgb))
        return FaceFeatures(
            image=pixels_to_images(torch.tensor(pixels)[None]).half(),
            points=points,
            age=face.age,
            gender=face.gender,
            recogniser_embedding=self.recogniser(crops)[0],
            encoder_embedding=self.components.identity(crops)[0],
            dlib=self._dlib.extract_features(pixels, face.detection.box),
            patch_points=self._dlib.refit_points(pixels, points[:68, :2]),
        )
