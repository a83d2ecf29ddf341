"""The `mapper` stage: the regression warm start, on the codes of the training faces."""

from dataclasses import dataclass

from torch import Tensor, nn

from extswap.networks.generator import Generator
from extswap.networks.mapper import MapperConfig
from extswap_training.data.codes import encode_faces, mix_identities
from extswap_training.data.occlusion import add_occlusions
from extswap_training.engine.trainer import Losses, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.mapper import (
    WarmStartConfig,
    WarmStartTrainer,
    compute_regression_loss,
    predict_latents,
)


@dataclass(frozen=True, kw_only=True)
class MapperTrainerConfig(WarmStartConfig):
    batch_size: int = 48


class MapperTrainer(WarmStartTrainer):
    def __init__(self, context: StageContext, config: MapperTrainerConfig):
        self.batch_size, preset = config.batch_size, context.run.preset
        self.generator: Generator = context.load_network("generator")
        encoder = context.load_network("attributes", preset.attributes)
        mapper_config = MapperConfig(
            identity_dim=preset.identity.embedding_dim,
            attribute_dim=encoder.num_features,
            width=preset.mapper_width,
            num_ws=self.generator.config.num_ws,
            w_dim=self.generator.config.w_dim,
        )
        super().__init__(config, encoder, context.load_network("mapper", mapper_config))
        self.mapper.w_avg.copy_(self.generator.mapping.w_avg)
        self.faces = context.load_faces(self.generator.config.resolution)
        self.encodings = context.encode_dataset(self.faces, mapper_config.w_dim)

    def _predict_batch(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Target images, the predicted W+ for random identities, and the expected W."""
        indices = self.faces.sample_indices(count)
        images, points = self.faces.get_images(indices), self.faces.points[indices]
        images, points = self.augment_targets(images, points, self.encoder.config.input_size)
        identities = mix_identities(self.encodings.identities, count)
        codes = encode_faces(identities, points, images, self.encodings.basis)
        images[: count // 3] = add_occlusions(images[: count // 3])[0]
        ws = predict_latents(self.encoder, self.mapper, identities, images)
        return images, ws, self.mapper.w_avg + codes

    def compute_losses(self, step: Step) -> Losses:
        _, ws, expected_w = self._predict_batch(self.batch_size)
        return {"styles": compute_regression_loss(ws, expected_w)}

    def render_samples(self) -> list[Tensor]:
        """Targets, expected swaps and predicted swaps."""
        images, ws, expected_w = self._predict_batch(10)
        synthesis = self.generator.synthesis
        return [images, synthesis(self.generator.broadcast(expected_w)), synthesis(ws)]

    def export_networks(self) -> dict[str, nn.Module]:
        return {"attributes": self.encoder, "mapper": self.mapper}
