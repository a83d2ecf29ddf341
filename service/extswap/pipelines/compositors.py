"""Two ways to put a generated face into its target: the fusion network, or alpha blending."""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.blend import blend_face
from extswap.faces.color import match_face_colors
from extswap.faces.editing import apply_face_edit
from extswap.faces.fusion import FaceEdit, extract_face_edit, prepare_fusion_inputs
from extswap.faces.geometry import FloatArray
from extswap.images.decode import DecodedImage
from extswap.networks.landmarks import LandmarkOutput
from extswap.ops.images import pixels_to_images
from extswap.pipelines.pairs import SwapTargets

FULL_OPACITY_STRENGTH = 0.25  # below this, the edit fades out, so that strength 0 changes nothing


class Compositor(Protocol):
    def prepare_layers(
        self, images: Tensor, landmarks: LandmarkOutput, targets: SwapTargets
    ) -> tuple:
        """On the device: adapt the generated `images`, with their `landmarks`, to the targets."""

    def apply_layer(
        self, frame: DecodedImage, transform: FloatArray, layers: Any, row: int
    ) -> None:
        """On the host: composite one `row` of those layers into `frame`, in place."""


class FusionCompositor:
    """Keeps the target's gaze, teeth, glasses and skin detail."""

    def __init__(self, components: ModelComponents):
        self._components = components

    def prepare_layers(
        self, images: Tensor, landmarks: LandmarkOutput, targets: SwapTargets
    ) -> FaceEdit:
        target_images = pixels_to_images(targets.pixels)
        inputs = prepare_fusion_inputs(
            images, landmarks, target_images, targets.points, targets.visibility
        )
        output = self._components.fusion(
            inputs.aligned_target,
            inputs.draft,
            targets.embedding,
            targets.target_embedding,
            targets.age_gender,
        )
        edit = extract_face_edit(inputs, output, target_images, targets.visibility)
        opacity = (targets.strength / FULL_OPACITY_STRENGTH).clamp(max=1)
        return edit._replace(mask=edit.mask * opacity[:, None, None, None])

    def apply_layer(
        self, frame: DecodedImage, transform: FloatArray, layers: FaceEdit, row: int
    ) -> None:
        apply_face_edit(frame, transform, layers, row)


class AlphaLayers(NamedTuple):
    faces: Tensor  # [N, R, R, 3] floats in 0..255, in the targets' colors
    alpha: Tensor  # [N, R, R]


class AlphaCompositor:
    """For a model without a fusion network: the whole face is the generator's."""

    def prepare_layers(
        self, images: Tensor, landmarks: LandmarkOutput, targets: SwapTargets
    ) -> AlphaLayers:
        visibility = torch.minimum(targets.visibility, landmarks.mask_logits.sigmoid())
        faces, alpha = match_face_colors(images, pixels_to_images(targets.pixels), visibility)
        return AlphaLayers((faces * 127.5 + 127.5).permute(0, 2, 3, 1).contiguous(), alpha[:, 0])

    def apply_layer(
        self, frame: DecodedImage, transform: FloatArray, layers: AlphaLayers, row: int
    ) -> None:
        blend_face(frame, transform, layers.faces[row].numpy(), layers.alpha[row].numpy())
