"""The interface between the training loop and a training algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from extswap_training.engine.optimizer import Optimizer

Losses = dict[str, Tensor]  # scalars, by their keys in log.jsonl


@dataclass(frozen=True)
class Step:
    """The position of one training step in a run."""

    index: int = 0
    images_seen: int = 0
    budget_fraction: float = 0.0


class Trainer(ABC):
    """A training algorithm. Its constructor must rebuild any state that is not checkpointed."""

    config: Any
    """A dataclass. Checkpoints record it for reference, and do not restore it."""
    batch_size: int
    """On each rank."""
    modules: nn.ModuleDict
    """What a checkpoint stores. The keys are part of the checkpoint format."""
    optimizers: list[Optimizer]
    """Their order is part of the checkpoint format."""
    grad_scaler: torch.amp.GradScaler | None = None
    legacy_gradient_scale = 1.0
    """The loss scale contained in the optimizer state of checkpoints that record no config."""
    licence = ""
    """For the manifest of the exported bundle."""

    @abstractmethod
    def train_step(self, step: Step) -> Losses:
        """Train on one batch. The keys of the result must be the same on every rank."""

    @abstractmethod
    def render_samples(self) -> list[Tensor]:
        """The rows of the contact sheet, each [N, 3, S, S] in -1..1."""

    @abstractmethod
    def export_networks(self) -> dict[str, nn.Module]:
        """The networks to write to a bundle, by their names in its manifest."""

    def compute_metrics(self) -> dict[str, float]:
        """Metrics that are too expensive for every step. Called at each checkpoint."""
        return {}


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """A trapezoidal learning rate schedule: linear warmup, constant, linear decay."""

    warmup_steps: int = 50
    decay_fraction: float = 0.4
    """The final fraction of the budget, over which the learning rate falls to zero."""


class ScheduledTrainer(Trainer):
    """One backward pass of the weighted losses for each step. `config` is a `ScheduleConfig`."""

    loss_weights: Mapping[str, float] = {}
    """Applied after logging. A loss that is not listed has weight 1."""

    @abstractmethod
    def compute_losses(self, step: Step) -> Losses:
        """Sample a batch and compute its losses."""

    def get_lr_factor(self, step: Step) -> float:
        warmup = (step.index + 1) / self.config.warmup_steps
        return min(warmup, 1, (1 - step.budget_fraction) / self.config.decay_fraction)

    def train_step(self, step: Step) -> Losses:
        losses = self.compute_losses(step)
        total = sum_losses(losses, self.loss_weights)
        torch.autograd.backward(self.grad_scaler.scale(total) if self.grad_scaler else total)
        for optimizer in self.optimizers:
            optimizer.step(self.get_lr_factor(step), self.grad_scaler)
        if self.grad_scaler:
            self.grad_scaler.update()
        return losses


def sum_losses(losses: Losses, weights: Mapping[str, float]) -> Tensor:
    return torch.stack([weights.get(name, 1) * loss for name, loss in losses.items()]).sum()
