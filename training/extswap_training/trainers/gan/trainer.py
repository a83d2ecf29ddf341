"""StyleGAN2-ADA: alternating generator and discriminator steps with lazy regularization."""

import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from extswap.networks.generator import Generator
from extswap.runtime.devices import move_to_device
from extswap_training.data.images import ImageDataset
from extswap_training.data.prefetch import prefetch_images
from extswap_training.discriminators.ada import AdaState
from extswap_training.discriminators.ada_augment import augment_images
from extswap_training.discriminators.losses import (
    compute_fake_loss,
    compute_path_lengths,
    compute_r1_penalty,
    compute_real_loss,
)
from extswap_training.discriminators.stylegan2 import Discriminator
from extswap_training.engine import distributed
from extswap_training.engine.ema import update_ema
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import get_half_dtype
from extswap_training.engine.trainer import Losses, Step, Trainer
from extswap_training.evaluation.distance import DistributionDistance
from extswap_training.trainers.common.generator import sample_z
from extswap_training.trainers.gan.config import GanConfig


class ReferenceSet(NamedTuple):
    """Held-out faces, for FID and KID and to reveal overfitting of the discriminator."""

    images: ImageDataset
    distance: DistributionDistance


def _create_lazy_adam(network: nn.Module, lr: float, penalty_interval: int) -> Optimizer:
    """Adam, compensated for the extra step that a penalty takes every `penalty_interval`."""
    ratio = penalty_interval / (penalty_interval + 1)
    config = OptimizerConfig(lr * ratio, momentum=0.0, beta2=0.99**ratio, use_muon=False)
    return Optimizer(network.parameters(), config)


class GanTrainer(Trainer):
    def __init__(
        self,
        config: GanConfig,
        dataset: ImageDataset,
        generator: Generator | None = None,
        reference: ReferenceSet | None = None,
        seed: int = 0,
    ):
        """`generator` is a pretrained one to fine-tune. `seed` orders the prefetched batches."""
        self.config: GanConfig = config
        self.dataset, self.reference, self.seed = dataset, reference, seed
        self.batch_size = distributed.get_local_batch_size(config.batch_size)
        self.device, self.dtype = dataset.device, get_half_dtype(dataset.device)
        generator = generator or Generator(config.generator)
        self.generator: Generator = move_to_device(generator, self.device).requires_grad_(True)
        self.generator.reset_truncation_residual(None)  # it is specific to its synthesis network
        self.generator_ema = copy.deepcopy(self.generator).requires_grad_(False)
        discriminator = Discriminator(config.generator, config.minibatch_std_group_size)
        self.discriminator = move_to_device(discriminator, self.device)
        self.ada_state = AdaState().to(self.device)
        self.modules = nn.ModuleDict(
            {
                "generator": self.generator,
                "average": self.generator_ema,
                "discriminator": self.discriminator,
                "running": self.ada_state,
            }
        )
        self.generator_optimizer, self.discriminator_optimizer = self.optimizers = [
            _create_lazy_adam(self.generator, config.learning_rate, config.path_length_interval),
            _create_lazy_adam(self.discriminator, config.learning_rate, config.r1_interval),
        ]
        self._prefetched_reals: Iterator[Tensor] | None = None

    def sample_mixed_styles(self, count: int) -> Tensor:
        """W+. With `style_mixing_probability`, it switches to a second W at a random layer."""
        num_ws = self.generator.config.num_ws
        first, second = self.generator.mapping(sample_z(self.generator, 2 * count)).chunk(2)
        is_mixed = torch.rand([]) < self.config.style_mixing_probability
        crossover = torch.randint(1, num_ws, []) if is_mixed else num_ws
        uses_first = torch.arange(num_ws, device=self.device)[:, None] < crossover
        return torch.where(uses_first, first[:, None], second[:, None])

    def _synthesize_images(self, ws: Tensor) -> Tensor:
        return self.generator.synthesis(ws, random_noise=True, dtype=self.dtype)

    def _score_images(self, images: Tensor) -> Tensor:
        return self.discriminator(augment_images(images, self.ada_state.p.item()), self.dtype)

    def _is_r1_step(self, step_index: int) -> bool:
        return bool(self.config.r1_gamma) and step_index % self.config.r1_interval == 0

    def _sample_indices(self, dataset: ImageDataset, rng: torch.Generator | None = None) -> Tensor:
        limit = len(dataset.files) * (2 if self.config.mirror else 1)
        device = rng.device if rng else self.device
        return torch.randint(limit, [self.batch_size], generator=rng, device=device)

    def _plan_real_batches(self, first_step_index: int) -> Iterator[list[int]]:
        """The indices of all future real batches. They depend only on seed, rank and step."""
        for step_index in itertools.count(first_step_index):
            # seed + 1 keeps them independent of the step's other random numbers.
            rng = torch.Generator().manual_seed(
                distributed.get_step_seed(self.seed + 1, step_index)
            )
            for _ in range(1 + self._is_r1_step(step_index)):
                yield self._sample_indices(self.dataset, rng).tolist()

    def _sample_reals(self, step: Step) -> Tensor:
        if self.dataset.is_in_memory:
            return self.dataset.get_images(self._sample_indices(self.dataset))
        if self._prefetched_reals is None:
            index_batches = self._plan_real_batches(step.index)
            self._prefetched_reals = prefetch_images(self.dataset, index_batches)
        return next(self._prefetched_reals)

    def _step_generator(self) -> Losses:
        ws = self.sample_mixed_styles(self.batch_size)
        loss = compute_real_loss(self._score_images(self._synthesize_images(ws)))
        loss.backward()
        mean_w = ws.detach()[:, 0].mean(0)
        distributed.average_tensors([mean_w])
        self.generator.mapping.w_avg.lerp_(mean_w, 1 - self.config.w_avg_decay)
        self.generator_optimizer.step()
        return {"generator": loss}

    def _step_path_length_penalty(self) -> Losses:
        config = self.config
        ws = self.sample_mixed_styles(max(1, self.batch_size // 2))
        lengths = compute_path_lengths(self._synthesize_images(ws), ws)
        mean_length = lengths.detach().mean()
        distributed.average_tensors([mean_length])
        self.ada_state.path_mean.lerp_(mean_length, config.path_length_mean_rate)
        penalty = config.path_length_weight * (lengths - self.ada_state.path_mean).square().mean()
        (config.path_length_interval * penalty).backward()
        self.generator_optimizer.step()
        return {"path": penalty}

    def _step_discriminator(self, step: Step) -> Losses:
        with torch.no_grad():
            fakes = self._synthesize_images(self.sample_mixed_styles(self.batch_size))
        fake_logits = self._score_images(fakes)
        fake_loss = compute_fake_loss(fake_logits)
        fake_loss.backward()  # separately, to halve the peak memory
        real_logits = self._score_images(self._sample_reals(step))
        real_loss = compute_real_loss(real_logits)
        real_loss.backward()
        self.discriminator_optimizer.step()
        return {
            "discriminator": fake_loss + real_loss,
            "real_sign": self.ada_state.record_real_logits(real_logits),
            "real_score": real_logits.mean(),
            "fake_score": fake_logits.mean(),
        }

    def _step_r1_penalty(self, step: Step) -> Losses:
        reals = self._sample_reals(step).requires_grad_()
        penalty = compute_r1_penalty(self._score_images(reals), reals, self.config.r1_gamma)
        (self.config.r1_interval * penalty).backward()
        self.discriminator_optimizer.step()
        return {"r1": penalty}

    def _update_generator_ema(self, step: Step) -> None:
        half_life = 1000 * self.config.ema_kimg
        if self.config.ema_rampup:
            half_life = min(half_life, self.config.ema_rampup * step.images_seen)
        decay = 0.5 ** (self.config.batch_size / max(half_life, 1e-8))
        update_ema(self.generator_ema, self.generator, decay)
        self.generator_ema.mapping.w_avg.copy_(self.generator.mapping.w_avg)

    def train_step(self, step: Step) -> Losses:
        config, losses = self.config, Losses()
        if config.augment_probability is not None:
            self.ada_state.p.fill_(config.augment_probability)
        is_discriminator_warmup = (
            step.images_seen < 1000 * config.discriminator_warmup_kimg
            and step.budget_fraction < config.max_discriminator_warmup_fraction
        )
        if not is_discriminator_warmup:
            self.discriminator.requires_grad_(False)
            losses |= self._step_generator()
            if config.path_length_weight and step.index % config.path_length_interval == 0:
                losses |= self._step_path_length_penalty()
            self.discriminator.requires_grad_(True)
        losses |= self._step_discriminator(step)
        if self._is_r1_step(step.index):
            losses |= self._step_r1_penalty(step)
        self._update_generator_ema(step)
        losses["p"] = self.ada_state.p.clone()
        ada_rate = config.batch_size / (1000 * config.ada_kimg)
        self.ada_state.adjust_probability(step.index, ada_rate, config.ada_target)
        return losses

    def _sample_ema_images(self, count: int) -> Tensor:
        return self.generator_ema(sample_z(self.generator, count))

    def compute_metrics(self) -> dict[str, float]:
        if not self.reference:
            return {}
        images, distance = self.reference
        batches = range(0, self.config.metric_sample_count, self.batch_size)
        reals = (images.get_images(self._sample_indices(images)) for _ in batches[:16])
        reference_score = torch.cat([self._score_images(x) for x in reals]).mean().item()
        metrics = distance(self._sample_ema_images(self.batch_size) for _ in batches)
        return metrics | {"reference_score": reference_score}

    def render_samples(self) -> list[Tensor]:
        """Five rows of generated faces, then training faces as the discriminator receives them."""
        indices = torch.randint(len(self.dataset.files), [8], device=self.device)
        rows = [self._sample_ema_images(8) for _ in range(5)]
        return [*rows, augment_images(self.dataset.get_images(indices), self.ada_state.p.item())]

    def export_networks(self) -> dict[str, nn.Module]:
        return {"generator": self.generator_ema}
