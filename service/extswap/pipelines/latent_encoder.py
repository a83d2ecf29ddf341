"""The feed-forward half of ExtSwap (arXiv 2310.12736): from two faces to a latent in W+."""

from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.ops.images import pixels_to_images
from extswap.runtime.executor import DeviceExecutor


class LatentEncoder:
    def __init__(self, components: ModelComponents, executor: DeviceExecutor):
        self._components = components
        self._executor = executor

    def predict_latents(
        self, embedding: Tensor, age_gender: Tensor, target_pixels: Tensor
    ) -> Tensor:
        """[N, num_ws, w_dim] for each source identity on its [N, S, S, 3] aligned target crop.

        A model without a mapper returns the mean latent, from which optimization starts.
        """
        if not self._components.has_mapper:
            generator = self._components.generator
            return generator.broadcast(generator.mapping.w_avg.cpu().expand(len(target_pixels), -1))
        return self._executor.run("map", self._run_mapper, embedding, age_gender, target_pixels)

    def _run_mapper(self, embedding: Tensor, age_gender: Tensor, target_pixels: Tensor) -> Tensor:
        """The paper's equation: w+ = Mapper(E_id(source) ++ E_attr(target))."""
        attributes = self._components.attributes(pixels_to_images(target_pixels))
        return self._components.mapper(embedding, attributes, age_gender)
