"""The discriminators of `SwapTrainer`.

Each contributes a generator loss and its own loss to the same backward pass. The first has no
gradient for the discriminator, and the second has none for the generated images.
"""

import copy

import torch
from torch import Tensor, nn

from extswap.networks.generator import GeneratorConfig
from extswap.networks.landmarks import LandmarkNetwork
from extswap.runtime.devices import move_to_device
from extswap_training.data.augment import sample_jitter
from extswap_training.discriminators import crops
from extswap_training.discriminators.latent import create_latent_discriminator
from extswap_training.discriminators.losses import (
    compute_discriminator_losses,
    compute_fake_loss,
    compute_generator_loss,
    compute_r1_penalty,
    compute_real_loss,
)
from extswap_training.discriminators.tokens import TokenDiscriminator, TokenExtractor
from extswap_training.engine import distributed
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.engine.trainer import Losses, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.patch_loss import PatchLoss
from extswap_training.trainers.swap.batch import SwapBatch
from extswap_training.trainers.swap.config import CloseUpConfig, SwapConfig


class CloseUpLoss:
    """`PatchLoss` with a second discriminator, on a random window around the eyes and mouth."""

    def __init__(self, context: StageContext, config: CloseUpConfig, patch_loss: PatchLoss):
        self._config, self._patch_loss = config, copy.copy(patch_loss)  # shares the features
        self.discriminator = copy.deepcopy(patch_loss.discriminator)
        context.load_inherited_state("close_up_discriminator", self.discriminator)
        self._patch_loss.discriminator = self.discriminator

    def _crop_windows(self, images: Tensor, corners: list[list[int]]) -> Tensor:
        size = self._config.size
        pairs = zip(images[-len(corners) :], corners, strict=True)
        windows = [image[:, y : y + size, x : x + size] for image, (y, x) in pairs]
        return torch.stack(windows).contiguous(memory_format=torch.channels_last)

    def __call__(self, batch: SwapBatch, full_size_images: Tensor) -> Losses:
        config, layout, resolution = self._config, batch.layout, full_size_images.shape[-1]
        centers = torch.tensor([0.56, 0.5]) + 0.16 * torch.randn(config.face_count, 2)
        corners = (resolution * centers - config.size / 2).long().clamp(0, resolution - config.size)
        weights = full_size_images.new_ones(layout.size, 1, 1, 1)
        weights[layout.swapped] = 0  # a swapped face need not match its target
        losses = self._patch_loss(
            self._crop_windows(full_size_images, corners.tolist()),
            self._crop_windows(batch.full_size_targets, corners.tolist()),
            weights[-config.face_count :],
        )
        return {
            "close_features": config.feature_weight * losses["features"],
            "close_adversarial": config.adversarial_weight * losses["adversarial"],
            "close_critic": losses["critic"],
        }


class LatentLoss:
    """The paper's discriminator on W+."""

    def __init__(self, context: StageContext, config: SwapConfig, sizes: GeneratorConfig):
        self._gamma = config.latent_r1_gamma
        discriminator = create_latent_discriminator(sizes.num_ws, sizes.w_dim)
        self.discriminator: nn.Module = discriminator.to(context.run.device)
        context.load_inherited_state("latent_discriminator", self.discriminator)

    def __call__(self, fakes: Tensor, reals: Tensor) -> Losses:
        loss, penalty = compute_discriminator_losses(self.discriminator, fakes, reals, self._gamma)
        return {
            "latent_adversarial": compute_generator_loss(self.discriminator, fakes),
            "discriminator": loss + penalty,
        }


class TokenLoss:
    def __init__(self, context: StageContext, config: SwapConfig):
        run, self._subset = context.run, slice(*config.token_faces)
        self._tokens = TokenExtractor(run.preset.token_model, run.device, config.token_region)
        discriminator = TokenDiscriminator(self._tokens.network.embed_dim)
        self.discriminator: TokenDiscriminator = move_to_device(discriminator, run.device)

    def __call__(self, images: Tensor, targets: Tensor) -> Losses:
        images, targets = images[self._subset], targets[self._subset]
        jitter = sample_jitter(images, shift=0.04, zoom=0.06, degrees=2)
        fakes, reals = self._tokens(images, jitter), self._tokens(targets, jitter)
        real_loss = compute_real_loss(self.discriminator(reals))
        fake_loss = compute_fake_loss(self.discriminator([x.detach() for x in fakes]))
        return {
            "tokens": compute_generator_loss(self.discriminator, fakes),
            "token_judge": real_loss + fake_loss,
        }


class CropLoss:
    """The crop discriminator, with ADA and a lazy R1 penalty."""

    def __init__(
        self, context: StageContext, config: SwapConfig, resolution: int, landmarks: LandmarkNetwork
    ):
        self._config, self._landmarks = config, wrap_in_autocast(landmarks)
        self.discriminator: crops.CropDiscriminator = move_to_device(
            crops.CropDiscriminator(resolution), context.run.device
        )

    def _extract_crops(self, images: Tensor, noise: Tensor) -> Tensor:
        with torch.no_grad():
            points = self._landmarks(images).points
        return crops.extract_crops(images, crops.get_crop_centers(points, noise))

    def __call__(self, images: Tensor, targets: Tensor, step: Step) -> Losses:
        config, discriminator = self._config, self.discriminator
        noise = torch.rand(len(images), crops.CROPS_PER_FACE, 2, device=images.device)
        fakes, reals = self._extract_crops(images, noise), self._extract_crops(targets, noise)
        is_r1_step = step.index % config.crop_r1_interval == 0
        real_logits = discriminator(reals.requires_grad_(is_r1_step))
        discriminator.running.record_real_logits(real_logits)
        losses = {"views": compute_generator_loss(discriminator, fakes)}
        fake_logits = discriminator(fakes.detach())
        losses["judge"] = compute_real_loss(real_logits) + compute_fake_loss(fake_logits)
        if is_r1_step:
            gamma = config.crop_r1_interval * config.crop_r1_gamma
            losses["r1"] = compute_r1_penalty(real_logits, reals, gamma)
        return losses

    def adjust_augmentation(self, step: Step) -> Tensor:
        """Returns the new augmentation probability."""
        ada_state = self.discriminator.running
        image_count = self._config.batch.size * distributed.get_world_size()
        ada_state.adjust_probability(step.index, image_count / (1000 * self._config.ada_kimg))
        return ada_state.p.clone()
