"""ExtSwap's losses on the blended result, with reconstruction and adversarial losses."""

import copy
import math
from collections.abc import Iterable
from dataclasses import asdict

import torch
from torch import Tensor, nn

from extswap.faces.color import composite_faces
from extswap.networks.attributes import AttributeEncoder
from extswap.networks.generator import Generator
from extswap.networks.landmarks import LandmarkNetwork
from extswap.networks.mapper import Mapper
from extswap.ops.images import limit_image_size
from extswap.schemas.defaults import TRUNCATION
from extswap_training.discriminators.patch import compute_pixel_loss
from extswap_training.engine.ema import update_ema
from extswap_training.engine.optimizer import Optimizer
from extswap_training.engine.precision import get_fast_dtype, wrap_in_autocast
from extswap_training.engine.trainer import Losses, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext
from extswap_training.trainers.common.generator import recenter_w, sample_z
from extswap_training.trainers.common.mapper import predict_latents
from extswap_training.trainers.common.patch_loss import PatchLoss
from extswap_training.trainers.swap.adversarial import (
    CloseUpLoss,
    CropLoss,
    LatentLoss,
    TokenLoss,
)
from extswap_training.trainers.swap.batch import SwapBatch, SwapSampler
from extswap_training.trainers.swap.config import SwapConfig
from extswap_training.trainers.swap.losses import (
    SwapLoss,
    compute_edge_loss,
    make_protected_mask,
    make_reconstruction_weights,
)
from extswap_training.trainers.swap.networks import add_age_gender_inputs, double_resolution


class SwapTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: SwapConfig):
        self.config: SwapConfig = config
        self.batch_size, self.loss_weights = config.batch.size, asdict(config.loss_weights)
        self.trains_generator = "convolutions" in config.optimizers
        self.generator: Generator = context.load_network("generator")
        self.mapper: Mapper = context.load_network("mapper")
        if config.grow_generator and self.generator.config.resolution <= config.loss_size:
            self.generator, self.mapper = double_resolution(self.generator, self.mapper)
        if config.condition_on_age_gender:
            self.mapper = add_age_gender_inputs(self.mapper)
        teacher = context.run.teacher
        self.encoder: AttributeEncoder = context.load_network("attributes")
        self.encoder.requires_grad_("attributes" in config.optimizers)
        self.landmarks: LandmarkNetwork = context.load_network("landmarks").requires_grad_(False)

        self.generator.requires_grad_(
            False
        )  # `_get_trainable_parameters` unfreezes what is trained
        self.exported_w_avg = self.generator.mapping.w_avg.clone()
        self.generator_ema: Generator | None = None
        if config.ema_decay:
            recenter_w(self.generator, torch.zeros_like(self.exported_w_avg))  # it trains faster
            self.generator_ema = copy.deepcopy(self.generator)

        sizes, weights = self.generator.config, config.loss_weights
        faces = context.load_full_size_faces(sizes.resolution)
        self.sampler = SwapSampler(faces, context.encode_dataset(faces, sizes.w_dim), config)
        self.patch_loss = PatchLoss(context)
        self.swap_loss = SwapLoss(config, self.sampler, teacher, self.landmarks)
        self.close_up_loss = self.latent_loss = self.crop_loss = self.token_loss = None
        if config.close_ups:
            self.close_up_loss = CloseUpLoss(context, config.close_ups, self.patch_loss)
        if weights.latent_adversarial:
            self.latent_loss = LatentLoss(context, config, sizes)
        if weights.views:
            self.crop_loss = CropLoss(context, config, sizes.resolution, self.landmarks)
        if weights.tokens:
            self.token_loss = TokenLoss(context, config)

        modules = self._get_modules_by_key()
        self.modules = nn.ModuleDict({key: modules[key] for key in config.checkpoint_keys})
        self.optimizers = [
            Optimizer(self._get_trainable_parameters(key), optimizer_config)
            for key, optimizer_config in config.optimizers.items()
        ]

    def _get_modules_by_key(self) -> dict[str, nn.Module]:
        """By checkpoint key. The stages store some modules under different keys."""
        modules: dict[str, nn.Module] = {
            "generator": self.generator,
            "attributes": self.encoder,
            "encoder": self.encoder,
            "mapper": self.mapper,
            "critic": self.patch_loss.discriminator,
        }
        if self.generator_ema:
            modules |= {"learner": self.generator, "average": self.generator_ema}
        if self.close_up_loss:
            modules["close_critic"] = self.close_up_loss.discriminator
            modules["critics"] = nn.ModuleList([modules["critic"], modules["close_critic"]])
        if self.latent_loss:
            modules["discriminator"] = self.latent_loss.discriminator
        if self.crop_loss:
            modules["judge"] = self.crop_loss.discriminator
        if self.token_loss:
            modules["token_judge"] = self.token_loss.discriminator
        return modules

    def _get_trainable_parameters(self, key: str) -> Iterable[nn.Parameter]:
        if key not in ("affines", "convolutions"):
            return self._get_modules_by_key()[key].parameters()
        parameters = dict(self.generator.synthesis.named_parameters())
        names = [name for name in parameters if (".affine." in name) == (key == "affines")]
        for name in names:
            parameters[name].requires_grad_(True)
        return [parameters[name] for name in names]

    def _predict_latents(self, identities: Tensor, targets: Tensor, age_gender: Tensor) -> Tensor:
        self.encoder.eval()  # the batch is too small for batch statistics
        return predict_latents(self.encoder, self.mapper, identities, targets, age_gender)

    def _run_synthesis(self, ws: Tensor, block_count: int | None = None) -> Tensor:
        synthesis, dtype = self.generator.synthesis, get_fast_dtype(ws.device)
        if self.trains_generator:
            return synthesis(ws, random_noise=True, dtype=dtype, block_count=block_count)
        chunks = ws.chunk(2 if ws.is_cpu else 1)  # a few faces fit in a CPU's cache
        return torch.cat(
            [synthesis(chunk, dtype=dtype, block_count=block_count) for chunk in chunks]
        )

    def _synthesize_images(self, batch: SwapBatch, centered_ws: Tensor) -> tuple[Tensor, Tensor]:
        """All images at the loss size, and the full-resolution subset."""
        layout, loss_size = batch.layout, self.config.loss_size
        coded_ws = self.generator.broadcast(self.sampler.sample_unmapped_codes(batch))
        ws = torch.cat([centered_ws, coded_ws])
        if not self.generator_ema:  # otherwise the generator's W is centered too
            ws = ws + self.mapper.w_avg
        full_size_images = self._run_synthesis(ws[layout.full_resolution])
        images = limit_image_size(full_size_images, loss_size)
        if layout.low_resolution_count:
            block_count = int(math.log2(loss_size)) - 1
            images = torch.cat(
                [self._run_synthesis(ws[layout.low_resolution], block_count), images]
            )
        return images, full_size_images

    def compute_losses(self, step: Step) -> Losses:
        config, layout = self.config, self.config.batch
        batch = self.sampler.sample_batch(use_age_gender_labels=self.mapper.config.reads_looks)
        ws = self._predict_latents(
            batch.source_identities, batch.mapped_targets, batch.source_age_gender
        )
        centered_ws = ws - self.mapper.w_avg
        images, full_size_images = self._synthesize_images(batch, centered_ws)

        target_output = wrap_in_autocast(self.landmarks)(batch.mapped_targets)
        weights = make_reconstruction_weights(batch, target_output, config.inner_face_weight)
        swaps, losses = images[layout.mapped], Losses()
        if config.protected_weight:
            protected = make_protected_mask(batch)
            weights[layout.mapped] += config.protected_weight * protected
            losses["edges"] = compute_edge_loss(swaps, batch.mapped_targets, protected)
            swaps = torch.lerp(swaps, swaps.detach(), protected)
        losses |= self.swap_loss(batch, centered_ws, swaps, target_output)
        losses["pixels"] = compute_pixel_loss(images, batch.targets, weights)

        subset = layout.full_resolution
        losses |= self.patch_loss(images[subset], batch.targets[subset], weights[subset])
        if self.latent_loss:
            real_ws = self.generator.broadcast(self.sampler.sample_real_codes(len(ws)))
            losses |= self.latent_loss(centered_ws, real_ws)
        if self.close_up_loss:
            losses |= self.close_up_loss(batch, full_size_images)
        if self.token_loss:
            losses |= self.token_loss(full_size_images, batch.full_size_targets)
        if self.crop_loss:
            losses |= self.crop_loss(full_size_images, batch.full_size_targets, step)
        return losses

    def train_step(self, step: Step) -> Losses:
        losses = super().train_step(step)
        if self.generator_ema and self.config.ema_decay:
            warmup_decay = step.index / (step.index + 10)
            update_ema(self.generator_ema, self.generator, min(self.config.ema_decay, warmup_decay))
        if self.crop_loss:
            losses["p"] = self.crop_loss.adjust_augmentation(step)
        return losses

    def _export_generator(self) -> Generator:
        if not self.generator_ema:
            return self.generator
        generator = copy.deepcopy(self.generator_ema)
        recenter_w(generator, self.exported_w_avg)
        return generator

    def render_samples(self) -> list[Tensor]:
        """Sources, targets, raw swaps, blended swaps, and generated faces."""
        generator, faces = self._export_generator(), self.sampler.faces
        sources = faces.sample_age_balanced_indices(10)
        targets = faces.get_images(faces.sample_indices(10))
        identities = self.sampler.encodings.identities[sources]
        ws = self._predict_latents(identities, targets, self.sampler.age_gender[sources])
        swaps = generator.synthesis(ws)
        mask_logits = torch.minimum(*(self.landmarks(x).mask_logits for x in (swaps, targets)))
        blended = composite_faces(swaps, targets, mask_logits.sigmoid())
        samples = generator(sample_z(generator, 10), TRUNCATION)
        return [faces.get_images(sources), targets, swaps, blended, samples]

    def export_networks(self) -> dict[str, nn.Module]:
        networks: dict[str, nn.Module] = {"mapper": self.mapper}
        if self.trains_generator:
            networks["generator"] = self._export_generator()
        if "attributes" in self.config.optimizers:
            networks["attributes"] = self.encoder
        return networks
