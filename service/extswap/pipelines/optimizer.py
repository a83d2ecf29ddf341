"""Gradient descent in W+, for projection, morphs between photos and refined swaps.

Each face is a row with its own step count, so requests at different steps share a batch, and a
row's result depends neither on the other rows nor on where its slices end.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import safetensors.torch
import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.rows import map_concatenated
from extswap.schemas.requests import STEPS_PER_SLICE

ADAM_BETAS = (0.8, 0.95)
WARMUP_STEPS = 3
NOISE_DIM = 4  # standard normal values for each face and step, for the objective's augmentation
# The keys in a serialized state, where they differ from the field names.
STORED_KEYS = {
    "visibility": "visible",
    "transform": "frames",
    "recogniser_embedding": "identity",
    "is_per_layer": "layered",
    "total_steps": "steps",
    "completed_steps": "step",
    "first_moment": "mean",
    "second_moment": "variance",
}

TargetsT = TypeVar("TargetsT", bound=tuple)  # a named tuple of tensors, with one row for each face


class LatentVariables(NamedTuple):
    """`offsets` are in standard deviations of W. Row 0 moves all layers, and row 1 + k layer k."""

    start: Tensor  # [N, num_ws, w_dim]
    is_per_layer: Tensor  # [N]: 1 to optimize in W+, and 0 in W
    total_steps: Tensor  # [N]
    completed_steps: Tensor  # [N]
    offsets: Tensor  # [N, 1 + num_ws, w_dim]
    first_moment: Tensor  # of Adam, shaped like `offsets`
    second_moment: Tensor

    @classmethod
    def create(cls, start: Tensor, steps: int, is_per_layer: bool = True) -> "LatentVariables":
        count, num_ws, w_dim = start.shape
        return cls(
            start,
            torch.full([count], float(is_per_layer)),
            torch.full([count], steps),
            torch.zeros(count, dtype=torch.long),
            *torch.zeros(3, count, 1 + num_ws, w_dim),
        )


class OptimizationState(NamedTuple, Generic[TargetsT]):
    variables: LatentVariables
    targets: TargetsT

    @property
    def is_finished(self) -> bool:
        return bool((self.variables.completed_steps >= self.variables.total_steps).all())

    def to_bytes(self) -> bytes:
        targets: Any = self.targets
        tensors = (self.variables._asdict() | targets._asdict()).items()
        return safetensors.torch.save(
            {STORED_KEYS.get(name, name): tensor.contiguous().clone() for name, tensor in tensors}
        )


def load_optimization_state(
    data: bytes, targets_class: type[TargetsT]
) -> OptimizationState[TargetsT]:
    tensors = safetensors.torch.load(data)

    def build(rows_class: Any) -> Any:
        return rows_class(*(tensors[STORED_KEYS.get(name, name)] for name in rows_class._fields))

    return OptimizationState(build(LatentVariables), build(targets_class))


@dataclass(frozen=True)
class Objective(Generic[TargetsT]):
    compute_loss: Callable[[Tensor, OptimizationState[TargetsT], Tensor], Tensor]
    """(generated images, state, [N, NOISE_DIM] noise) -> [N]."""
    learning_rate: float
    regularization_weight: float
    """The L2 penalty on the offsets, which keeps the latent that of a plausible face."""
    reference_steps: int = 1
    """A run with fewer steps than this has a proportionally higher learning rate."""


def _sample_noise(steps: Tensor) -> Tensor:
    """[N, NOISE_DIM], seeded by each row's own step."""
    rngs = [torch.Generator().manual_seed(step) for step in steps.tolist()]
    return torch.stack([torch.randn(NOISE_DIM, generator=rng) for rng in rngs])


def _apply_adam(
    variables: LatentVariables, gradient: Tensor, objective: Objective
) -> LatentVariables:
    """Adam with a step count for each row, a linear warmup and a cosine decay."""
    step, steps = variables.completed_steps[:, None, None], variables.total_steps[:, None, None]
    mean = variables.first_moment.lerp(gradient, 1 - ADAM_BETAS[0])
    variance = variables.second_moment.lerp(gradient.square(), 1 - ADAM_BETAS[1])
    unbiased_mean = mean / (1 - ADAM_BETAS[0] ** (step + 1))
    unbiased_variance = variance / (1 - ADAM_BETAS[1] ** (step + 1))
    schedule = ((step + 1) / WARMUP_STEPS).clamp(max=1) * (math.pi / 2 * step / steps).cos()
    lr = objective.learning_rate * (objective.reference_steps / steps).clamp(min=1)
    offsets = variables.offsets - lr * schedule * unbiased_mean / (unbiased_variance.sqrt() + 1e-12)
    return variables._replace(
        offsets=offsets,
        first_moment=mean,
        second_moment=variance,
        completed_steps=variables.completed_steps + 1,
    )


class LatentOptimizer:
    def __init__(self, components: ModelComponents, executor: DeviceExecutor):
        self._components = components
        self._executor = executor

    def get_ws(self, variables: LatentVariables) -> Tensor:
        """[N, num_ws, w_dim]: the current latents."""
        # Without steps this skips the covariance, which is slow to compute on first use.
        return self._apply_offsets(variables) if variables.total_steps.any() else variables.start

    def run_slice(
        self, objective: Objective[TargetsT], states: Sequence[OptimizationState[TargetsT]]
    ) -> list[OptimizationState[TargetsT]]:
        """Advance all `states` by up to `STEPS_PER_SLICE`, releasing the device after each step."""
        states = list(states)
        for _ in range(STEPS_PER_SLICE):
            active = [index for index, state in enumerate(states) if not state.is_finished]
            updates = map_concatenated(
                partial(self._run_step, objective), [states[i] for i in active]
            )
            for index, variables in zip(active, updates, strict=True):
                states[index] = states[index]._replace(variables=variables)
        return states

    def _run_step(self, objective: Objective, state: OptimizationState) -> LatentVariables:
        noise = _sample_noise(state.variables.completed_steps)
        return self._executor.run(
            "optimise",
            partial(self._compute_update, objective),
            state,
            noise,
            is_compute_intensive=True,
        )

    def _compute_update(
        self, objective: Objective, state: OptimizationState, noise: Tensor
    ) -> LatentVariables:
        offsets = state.variables.offsets.detach().requires_grad_()
        with torch.enable_grad():
            ws = self._apply_offsets(state.variables._replace(offsets=offsets))
            images = self._components.generator.synthesis(ws)
            loss = objective.compute_loss(images, state, noise).sum()
            loss_scale = images.shape[-1] ** 2 / 64  # per-pixel gradients would underflow in fp16
            (gradient,) = torch.autograd.grad(loss_scale * loss, offsets)
        gradient = gradient.nan_to_num(0, 0, 0) / loss_scale
        gradient += objective.regularization_weight * offsets / offsets.shape[2]
        return _apply_adam(state.variables, gradient, objective)

    def _apply_offsets(self, variables: LatentVariables) -> Tensor:
        shared, per_layer = variables.offsets[:, :1], variables.offsets[:, 1:]
        offsets = shared + variables.is_per_layer[:, None, None] * per_layer
        return variables.start + offsets @ self._components.w_covariance_root.to(offsets.device)
