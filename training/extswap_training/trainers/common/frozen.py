"""The frozen networks around a mapper that `extswap-train swap` trains."""

from pathlib import Path

import torch
from torch import Tensor, nn

from extswap.bundles.catalog import get_model_info
from extswap.bundles.components import ModelComponents
from extswap.bundles.manifest import MANIFEST_FILE
from extswap.faces.embedding import embed_faces
from extswap.faces.geometry import CROP_SIZE
from extswap.networks.attributes import AttributeEncoder
from extswap.networks.mapper import Mapper, MapperConfig
from extswap.ops.images import limit_image_size
from extswap.runtime.devices import move_to_device
from extswap_training.engine.precision import get_half_dtype, wrap_in_autocast
from extswap_training.engine.pretrained import Teacher
from extswap_training.errors import TrainingFailed


class FrozenNetworks:
    """The identity loss uses the teacher if `teacher_path` is given, else the model's network."""

    def __init__(self, components: ModelComponents, teacher_path: Path | None = None):
        self._components = components
        self.device, self.dtype = components.device, get_half_dtype(components.device)
        self.generator = components.generator
        self.identity = components.identity
        self.landmarks = components.landmarks
        self.recogniser = (
            Teacher(teacher_path, self.device) if teacher_path else components.recogniser
        )
        licences = {bundle.manifest.licence for bundle in components.bundles.values()}
        self.licence = "; ".join(sorted(licences))

    def check_resumable(self, directory: Path) -> None:
        """A model name may resolve to a new generator, which the saved mapper does not fit."""
        if not (directory / MANIFEST_FILE).exists():
            return
        saved_tag = get_model_info(directory).generator_fingerprint
        if saved_tag != (tag := self._components.info.generator_fingerprint):
            raise TrainingFailed(
                f"{directory} was trained for another generator ({saved_tag}, but --model has "
                f"{tag}). Resume with --model {directory}."
            )

    def sample_fixed_latents(self, count: int) -> Tensor:
        """[count, w_dim], the same in every run. Noise is constant, so each defines its image."""
        rng = torch.Generator().manual_seed(0)
        z = torch.randn(count, self.generator.config.z_dim, generator=rng)
        return torch.cat([self.generator.mapping(chunk.to(self.device)) for chunk in z.split(4096)])

    def synthesize_images(self, latents: Tensor) -> Tensor:
        """W or W+ -> images of at most `CROP_SIZE` px."""
        ws = self.generator.broadcast(latents) if latents.ndim == 2 else latents
        return limit_image_size(self.generator.synthesis(ws, dtype=self.dtype), CROP_SIZE)

    def embed_faces(self, network: nn.Module, images: Tensor, points: Tensor) -> Tensor:
        return embed_faces(wrap_in_autocast(network, self.dtype), images, points)

    def create_mapper(self, encoder: AttributeEncoder, width: int) -> Mapper:
        config = MapperConfig(
            identity_dim=self.identity.config.embedding_dim,
            attribute_dim=encoder.num_features,
            width=width,
            num_ws=self.generator.config.num_ws,
            w_dim=self.generator.config.w_dim,
        )
        mapper = move_to_device(Mapper(config), self.device)
        *hidden_layers, output_layer = (x for x in mapper.layers if isinstance(x, nn.Linear))
        for layer in hidden_layers:  # torch's default attenuates the signal and slows learning
            nn.init.kaiming_normal_(layer.weight, a=0.2)
        output_layer.weight.data *= 0.1
        mapper.w_avg.copy_(self.generator.mapping.w_avg)
        return mapper

    def export_with(self, encoder: AttributeEncoder, mapper: Mapper) -> dict[str, nn.Module]:
        """All the model's networks, with its attribute encoder and mapper replaced."""
        trained: dict[str, nn.Module] = {"attributes": encoder, "mapper": mapper}
        names = [name for name in self._components.bundles if name not in trained]
        return {name: getattr(self._components, name) for name in names} | trained
