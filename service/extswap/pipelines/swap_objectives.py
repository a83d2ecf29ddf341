"""What `refine_steps` minimizes: the paper's losses, on the image that the request returns."""

from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.embedding import embed_with_mirror
from extswap.faces.fusion import crop_window, paste_window
from extswap.faces.geometry import CROP_SIZE
from extswap.losses.identity import compute_identity_loss
from extswap.losses.landmarks import compute_landmark_loss
from extswap.losses.perceptual import compute_weighted_mse
from extswap.losses.swap import LANDMARK_WEIGHT, compute_swap_losses, make_recognition_jitter
from extswap.ops.images import limit_image_size, pixels_to_images, resize_images
from extswap.pipelines.compositors import FusionCompositor
from extswap.pipelines.optimizer import Objective, OptimizationState
from extswap.pipelines.pairs import SwapTargets

THUMBNAIL_SIZE, THUMBNAIL_WEIGHT = 16, 4
REGULARIZER_RAMP_STEPS = 10

SwapOptimization = OptimizationState[SwapTargets]


class SwapObjectives:
    """`raw` is for the generator's own image, and `photo` for the composited result."""

    def __init__(self, components: ModelComponents):
        self._components = components
        self.raw = self.photo = (
            Objective(self._compute_swap_loss, learning_rate=0.03, regularization_weight=2)
            if components.has_mapper
            else Objective(
                self._compute_mapperless_loss, learning_rate=0.1, regularization_weight=0.25
            )
        )
        if components.has_mapper and components.has_fusion:
            self.photo = Objective(
                self._compute_fused_loss,
                learning_rate=0.03,
                regularization_weight=2,
                reference_steps=8,
            )

    def _compute_fused_loss(self, images: Tensor, state: SwapOptimization, noise: Tensor) -> Tensor:
        """The gradient passes through the fusion network, and so offsets what that keeps."""
        images, targets = limit_image_size(images, CROP_SIZE), state.targets
        landmarks = self._components.landmarks(images.clamp(-1, 1))
        edit = FusionCompositor(self._components).prepare_layers(images, landmarks, targets)
        target_images = pixels_to_images(targets.pixels)
        fused = paste_window(target_images, crop_window(target_images) + edit.mask * edit.delta)
        # The jitter and the landmark loss prevent drift in a long run, but weaken its first steps.
        ramp = (state.variables.completed_steps / REGULARIZER_RAMP_STEPS).clamp(max=1)
        jitter = make_recognition_jitter(ramp[:, None] * noise)
        embeddings = embed_with_mirror(self._components.recogniser, fused, landmarks.points, jitter)
        identity_loss = compute_identity_loss(embeddings, targets.extrapolated_embedding)
        landmark_loss = compute_landmark_loss(landmarks.points, targets.points)
        return identity_loss + ramp * LANDMARK_WEIGHT * landmark_loss

    def _compute_swap_loss(self, images: Tensor, state: SwapOptimization, noise: Tensor) -> Tensor:
        images, targets = limit_image_size(images, CROP_SIZE), state.targets
        return compute_swap_losses(
            self._components.recogniser,
            images,
            self._components.landmarks(images),
            source_embeddings=targets.recogniser_embedding,
            target_images=resize_images(pixels_to_images(targets.pixels), images.shape[-1]),
            target_points=targets.points,
            target_visibility=targets.visibility,
            jitter=make_recognition_jitter(noise),
        ).total

    def _compute_mapperless_loss(
        self, images: Tensor, state: SwapOptimization, noise: Tensor
    ) -> Tensor:
        """From the mean latent, fit lighting and color first, while the swap loss ramps up."""
        target_images = pixels_to_images(state.targets.pixels)
        thumbnails = (resize_images(x, THUMBNAIL_SIZE) for x in (images, target_images))
        thumbnail_loss = compute_weighted_mse(*thumbnails)
        ramp = (3 * state.variables.completed_steps / state.variables.total_steps).clamp(max=1)
        return THUMBNAIL_WEIGHT * thumbnail_loss + ramp * self._compute_swap_loss(
            images, state, noise
        )
