"""Trains the fusion network on swaps that the frozen model renders as the service would."""

import copy
from dataclasses import asdict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.faces.embedding import IDENTITY_EXTRAPOLATION, mix_embeddings
from extswap.faces.fusion import FusionInputs, crop_window, paste_window, prepare_fusion_inputs
from extswap.faces.geometry import CROP_SIZE
from extswap.networks.fusion import WINDOW_SIZE, FusionConfig, FusionNetwork, FusionOutput
from extswap.networks.layers import fold_batch_norms
from extswap.ops.images import apply_flow
from extswap_training.engine.ema import update_ema
from extswap_training.engine.optimizer import Optimizer
from extswap_training.engine.precision import autocast, get_fast_dtype, wrap_in_autocast
from extswap_training.engine.trainer import Losses, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.patch_loss import PatchLoss
from extswap_training.trainers.fusion import losses
from extswap_training.trainers.fusion.batch import FusionBatch, FusionSampler, RegionMasks
from extswap_training.trainers.fusion.config import FusionTrainerConfig

FROZEN_NETWORKS = ("generator", "attributes", "mapper", "identity", "landmarks")


def _align_masks(masks: RegionMasks, flow: Tensor) -> RegionMasks:
    aligned = apply_flow(crop_window(torch.cat(list(masks), 1)), flow, "bilinear")
    return RegionMasks(*aligned.split([mask.shape[1] for mask in masks], 1))


class FusionTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: FusionTrainerConfig):
        self.config: FusionTrainerConfig = config
        self.batch_size, self.loss_weights = config.batch_size, asdict(config.loss_weights)
        frozen = [context.load_network(name).requires_grad_(False) for name in FROZEN_NETWORKS]
        for network in frozen:
            fold_batch_norms(network)
        self.generator, self.attributes, self.mapper, identity, self.landmarks = frozen
        self.recognisers = context.run.teacher, identity
        faces = context.load_full_size_faces(CROP_SIZE)
        self.sampler = FusionSampler(faces, self.recognisers, self.landmarks, config)

        network_config = FusionConfig(identity_dim=identity.config.embedding_dim)
        self.network: FusionNetwork = context.load_network("fusion", network_config)
        self.network_ema = copy.deepcopy(self.network).requires_grad_(False)
        self.patch_loss = PatchLoss(context)
        discriminator = self.patch_loss.discriminator
        self.modules = nn.ModuleDict(
            {"fusion": self.network, "average": self.network_ema, "critic": discriminator}
        )
        self.optimizers = [
            Optimizer(self.network.parameters(), config.optimizer),
            Optimizer(discriminator.parameters(), config.discriminator_optimizer),
        ]

    @torch.no_grad()
    def _render_drafts(self, batch: FusionBatch) -> FusionInputs:
        weight = IDENTITY_EXTRAPOLATION * batch.strength
        embedding = mix_embeddings(batch.target.encoder, batch.source.encoder, weight)
        ws = self.mapper(
            embedding, wrap_in_autocast(self.attributes)(batch.targets), batch.age_gender
        )
        images = self.generator.synthesis(ws, dtype=get_fast_dtype(ws.device))
        landmarks = wrap_in_autocast(self.landmarks)(images.clamp(-1, 1))
        return prepare_fusion_inputs(
            images, landmarks, batch.targets, batch.points, batch.visibility
        )

    def _fuse(
        self, network: FusionNetwork, batch: FusionBatch, inputs: FusionInputs
    ) -> FusionOutput:
        target = batch.target.encoder
        embedding = mix_embeddings(target, batch.source.encoder, batch.strength)
        with autocast(target.device):
            return network(inputs.aligned_target, inputs.draft, embedding, target, batch.age_gender)

    def _compute_patch_losses(self, images: Tensor, targets: Tensor, masks: RegionMasks) -> Losses:
        size = self.config.patch_size
        top, left = torch.randint(WINDOW_SIZE - size + 1, [2]).tolist()
        weights = 1 - (1 - self.config.inner_feature_weight) * masks.inner * masks.editable
        views = (x[..., top : top + size, left : left + size] for x in (images, targets, weights))
        return self.patch_loss(*(x.contiguous(memory_format=torch.channels_last) for x in views))

    def compute_losses(self, step: Step) -> Losses:
        batch = self.sampler.sample_batch(self.batch_size)
        inputs = self._render_drafts(batch)
        masks = _align_masks(batch.masks, inputs.alignment_flow)
        output = self._fuse(self.network, batch, inputs)
        images = paste_window(batch.targets, output.images)
        # Only the inner face gets these gradients: elsewhere they draw false hairlines.
        images = torch.lerp(images.detach(), images, (2 * batch.masks.inner - 1).clamp(min=0))
        points = wrap_in_autocast(self.landmarks)(F.avg_pool2d(images, 2)).points
        return (
            losses.compute_identity_losses(images, batch, self.recognisers)
            | {"expression": losses.compute_expression_loss(points, batch.points)}
            | losses.compute_preservation_losses(
                output, inputs.aligned_target, masks, batch.strength
            )
            | losses.compute_regularizers(output)
            | self._compute_patch_losses(output.images, inputs.aligned_target, masks)
        )

    def train_step(self, step: Step) -> Losses:
        step_losses = super().train_step(step)
        decay = min(self.config.ema_decay, step.index / (step.index + 10))
        update_ema(self.network_ema, self.network, decay)
        return step_losses

    def render_samples(self) -> list[Tensor]:
        """Sources, targets, drafts and outputs."""
        batch = self.sampler.sample_batch(10)
        inputs = self._render_drafts(batch)
        sources = self.sampler.faces.get_images(batch.source_indices)
        output = self._fuse(self.network_ema, batch, inputs)
        return [crop_window(sources), crop_window(batch.targets), inputs.draft, output.images]

    def export_networks(self) -> dict[str, nn.Module]:
        return {"fusion": self.network_ema}
