"""Generated faces with their apparent age and gender."""

from typing import NamedTuple

from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.analysis import predict_face_labels
from extswap.networks.generator import Generator
from extswap.ops.images import images_to_pixels
from extswap.runtime.executor import DeviceExecutor


class Portraits(NamedTuple):
    pixels: Tensor  # [N, R, R, 3] uint8
    age: Tensor  # [N], in years
    gender: Tensor  # [N], from 0 (feminine) to 1 (masculine)


class PortraitRenderer:
    def __init__(self, components: ModelComponents, executor: DeviceExecutor):
        self._components = components
        self._executor = executor

    def label_images(self, images: Tensor) -> Portraits:
        """Label generated `images`, which are on the device."""
        labels = predict_face_labels(self._components.landmarks, images.clamp(-1, 1))
        return Portraits(images_to_pixels(images), labels.age, labels.gender)

    def render(self, ws: Tensor, generator: Generator | None = None) -> Portraits:
        """Synthesize and label [N, num_ws, w_dim] latents. `generator` overrides the model's."""
        synthesis = (generator or self._components.generator).synthesis
        return self._executor.run(
            "synthesise", lambda ws: self.label_images(synthesis(ws)), ws, is_compute_intensive=True
        )
