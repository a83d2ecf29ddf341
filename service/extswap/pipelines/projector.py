"""GAN inversion: finds the latents that reconstruct aligned faces."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.analysis import AlignedFace, FaceAnalyzer
from extswap.losses.perceptual import compute_perceptual_loss
from extswap.ops.images import pixels_to_images
from extswap.pipelines.latent_encoder import LatentEncoder
from extswap.pipelines.optimizer import (
    LatentOptimizer,
    LatentVariables,
    Objective,
    OptimizationState,
)
from extswap.pipelines.portraits import PortraitRenderer, Portraits
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.rows import concat_rows
from extswap.schemas.defaults import LatentSpace


class ProjectionTargets(NamedTuple):
    pixels: Tensor  # [N, 256, 256, 3] uint8


ProjectionOptimization = OptimizationState[ProjectionTargets]


class Projector:
    def __init__(
        self,
        components: ModelComponents,
        executor: DeviceExecutor,
        analyzer: FaceAnalyzer,
        latent_encoder: LatentEncoder,
        optimizer: LatentOptimizer,
        renderer: PortraitRenderer,
    ):
        self._components = components
        self._executor = executor
        self._analyzer = analyzer
        self._latent_encoder = latent_encoder
        self._optimizer = optimizer
        self._renderer = renderer
        self._objective: Objective[ProjectionTargets] = Objective(
            lambda images, state, _: self._compute_error(images, state.targets),
            learning_rate=0.25,
            regularization_weight=0.001,
        )

    def initialize_latents(
        self, faces: Sequence[AlignedFace], steps: int, space: LatentSpace
    ) -> ProjectionOptimization:
        """Start from a swap of each face onto itself."""
        pixels = torch.stack([face.pixels for face in faces])
        identity = concat_rows(self._analyzer.embed_identities(faces))
        ws = self._latent_encoder.predict_latents(identity.embedding, identity.age_gender, pixels)
        if space == "w":
            ws = ws.mean(1, keepdim=True).expand_as(ws)
        variables = LatentVariables.create(ws, steps, is_per_layer=space == "w+")
        return OptimizationState(variables, ProjectionTargets(pixels))

    def refine_latents(
        self, states: Sequence[ProjectionOptimization]
    ) -> list[ProjectionOptimization]:
        """Run one slice of the optimization."""
        return self._optimizer.run_slice(self._objective, states)

    def get_ws(self, state: ProjectionOptimization) -> Tensor:
        return self._optimizer.get_ws(state.variables)

    def reconstruct_faces(self, state: ProjectionOptimization) -> tuple[Portraits, Tensor]:
        """The images of the current latents, and their [N] errors."""

        def synthesize(ws: Tensor, targets: ProjectionTargets) -> tuple[Portraits, Tensor]:
            images = self._components.generator.synthesis(ws)
            return self._renderer.label_images(images), self._compute_error(images, targets)

        ws = self.get_ws(state)
        return self._executor.run(
            "synthesise", synthesize, ws, state.targets, is_compute_intensive=True
        )

    def _compute_error(self, images: Tensor, targets: ProjectionTargets) -> Tensor:
        target_images = pixels_to_images(targets.pixels)
        return compute_perceptual_loss(self._components.landmarks, images, target_images)
