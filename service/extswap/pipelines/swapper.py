"""The face swap itself, for any list of (source identity, target face) pairs over any frames.

    predict_latents   w+ = Mapper(E_id(source) ++ E_attr(target)), in `LatentEncoder`
    refine_latents    optional gradient descent on w+
    render_faces      G(w+), adapted to the target by the `Compositor`
    blend_faces       into the frames, at their own resolution

It knows nothing of requests or files, so one photo, a group and a video can share it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.errors import NoFace
from extswap.faces.color import compute_alpha
from extswap.faces.embedding import IDENTITY_EXTRAPOLATION, mix_embeddings
from extswap.images.decode import DecodedImage
from extswap.ops.images import images_to_pixels
from extswap.pipelines.compositors import Compositor
from extswap.pipelines.latent_encoder import LatentEncoder
from extswap.pipelines.optimizer import LatentOptimizer
from extswap.pipelines.pairs import FacePair, SwapTargets, stack_pairs
from extswap.pipelines.swap_objectives import SwapObjectives, SwapOptimization
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.stages import time_stage

MIN_VISIBLE_FRACTION = 0.01  # of the crop; an unoccluded face covers about 0.25


class RenderedFaces(NamedTuple):
    layers: tuple  # from `Compositor.prepare_layers`
    visible_fraction: Tensor  # [N]: of each crop, where both images show a face


class FaceSwapper:
    def __init__(
        self,
        components: ModelComponents,
        executor: DeviceExecutor,
        latent_encoder: LatentEncoder,
        optimizer: LatentOptimizer,
        compositor: Compositor,
    ):
        self._components = components
        self._executor = executor
        self._latent_encoder = latent_encoder
        self._optimizer = optimizer
        self._compositor = compositor
        self.has_mapper = components.has_mapper
        self._objectives = SwapObjectives(components)

    def predict_latents(self, pairs: Sequence[FacePair]) -> tuple[Tensor, SwapTargets]:
        """Return the [N, num_ws, w_dim] latents and the targets of all `pairs`."""
        targets = stack_pairs(pairs)
        source_embedding = torch.cat([pair.source.embedding for pair in pairs])
        weight = IDENTITY_EXTRAPOLATION * targets.strength[:, None]
        embedding = mix_embeddings(targets.target_embedding, source_embedding, weight)
        ws = self._latent_encoder.predict_latents(embedding, targets.age_gender, targets.pixels)
        return ws, targets

    def refine_latents(
        self, states: Sequence[SwapOptimization], is_raw: bool = False
    ) -> list[SwapOptimization]:
        """Run one slice of the optimization. A state without steps is returned as it is.

        `is_raw` optimizes for `render_raw_images`, and not for `render_faces`.
        """
        objective = self._objectives.raw if is_raw else self._objectives.photo
        return self._optimizer.run_slice(objective, states)

    def render_faces(self, state: SwapOptimization) -> RenderedFaces:
        ws = self._optimizer.get_ws(state.variables)
        return self._executor.run(
            "synthesise", self._render, ws, state.targets, is_compute_intensive=True
        )

    def render_raw_images(self, state: SwapOptimization) -> Tensor:
        """[N, R, R, 3] uint8: the generator's own images, which are the paper's output."""
        synthesis, ws = (
            self._components.generator.synthesis,
            self._optimizer.get_ws(state.variables),
        )
        return self._executor.run(
            "synthesise", lambda ws: images_to_pixels(synthesis(ws)), ws, is_compute_intensive=True
        )

    def blend_faces(
        self, frames: Sequence[DecodedImage], targets: SwapTargets, rendered: RenderedFaces
    ) -> None:
        """Blend the faces into `frames` in place. Of two overlapping faces, the first is on top."""
        if not (visible_fraction := rendered.visible_fraction.min()) >= MIN_VISIBLE_FRACTION:
            raise NoFace(
                f"A selected face is too occluded to swap: {visible_fraction:.1%} of its crop is "
                f"visible, and the minimum is {MIN_VISIBLE_FRACTION:.0%}.",
                "target",
            )
        for row in reversed(range(len(targets.frame_index))):
            frame, transform = frames[int(targets.frame_index[row])], targets.transform[row].numpy()
            with time_stage("blend"):
                self._compositor.apply_layer(frame, transform, rendered.layers, row)

    def _render(self, ws: Tensor, targets: SwapTargets) -> RenderedFaces:
        images = self._components.generator.synthesis(ws)
        landmarks = self._components.landmarks(images.clamp(-1, 1))
        alpha = compute_alpha(torch.minimum(targets.visibility, landmarks.mask_logits.sigmoid()))
        layers = self._compositor.prepare_layers(images, landmarks, targets)
        return RenderedFaces(layers, alpha.mean((1, 2, 3)))
