"""Moves a seed's latent in W until the face has the requested apparent age and gender.

The two directions are mean gradients of the estimates, scaled by the square root of W's covariance.
Faces then vary as the generator's own do, whereas one image's gradient would only fool the
estimator. The full covariance would also change correlated attributes, such as the smile.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.faces.age_gender import encode_age
from extswap.pipelines.latents import LatentResolver
from extswap.pipelines.portraits import PortraitRenderer, Portraits
from extswap.runtime.executor import DeviceExecutor
from extswap.schemas.defaults import Gender

GRADIENT_SAMPLE_COUNT = 32
MAX_ITERATIONS = 10
MIN_GENDER_LOGIT = 0.5  # from which a gender target counts as met
GOAL_GENDER_LOGIT = 0.9
MAX_OFFSET = 6.0  # in standard deviations of W; beyond it, faces degrade
AGE_ERROR_WEIGHT = 4  # the gender logit has a wider range than the encoded age


@dataclass(frozen=True)
class AttributeTarget:
    seed: int
    age_range: tuple[float, float] | None
    gender: Gender | None

    def matches_age(self, age: float) -> bool:
        return not self.age_range or self.age_range[0] <= round(age, 1) <= self.age_range[1]

    def matches_gender(self, gender: float) -> bool:
        logit = math.log((gender + 1e-6) / (1 - gender + 1e-6))
        return not self.gender or self._gender_sign * logit >= MIN_GENDER_LOGIT

    def get_goal(self, age: float, gender: float) -> tuple[float, float]:
        """Keep the attributes that match. Goal ages spread over the range, by seed."""
        if self.age_range and not self.matches_age(age):
            low, high = self.age_range
            age = low + (high - low) * random.Random(self.seed).uniform(0.15, 0.85)
        if not self.matches_gender(gender):
            gender = 1 / (1 + math.exp(-self._gender_sign * GOAL_GENDER_LOGIT))
        return age, gender

    @property
    def _gender_sign(self) -> int:
        return 1 if self.gender == "male" else -1


def _encode_attributes(age: Tensor, gender: Tensor) -> Tensor:
    """[N, 2], on scales that are roughly linear in W."""
    return torch.stack([encode_age(age), gender.logit(1e-4)], 1)


def _get_error_norm(errors: Tensor) -> Tensor:
    return torch.hypot(AGE_ERROR_WEIGHT * errors[:, 0], errors[:, 1])


def _find_unmatched_rows(targets: Sequence[AttributeTarget], portraits: Portraits) -> list[int]:
    rows = enumerate(zip(targets, portraits.age.tolist(), portraits.gender.tolist(), strict=True))
    return [
        row
        for row, (target, age, gender) in rows
        if not (target.matches_age(age) and target.matches_gender(gender))
    ]


class AttributeSteering:
    def __init__(
        self,
        components: ModelComponents,
        executor: DeviceExecutor,
        resolver: LatentResolver,
        renderer: PortraitRenderer,
    ):
        self._components = components
        self._executor = executor
        self._resolver = resolver
        self._renderer = renderer
        self._directions: Tensor | None = None

    def render(self, ws: Tensor, targets: Sequence[AttributeTarget]) -> Portraits:
        """Render each latent as close to its target as `MAX_ITERATIONS` adaptive steps reach."""
        best = self._renderer.render(ws)
        goals = map(AttributeTarget.get_goal, targets, best.age.tolist(), best.gender.tolist())
        encoded_goals = _encode_attributes(*torch.tensor(list(goals)).T)
        offsets, step_sizes = torch.zeros_like(ws[:, 0]), torch.ones(len(ws), 1)
        for _ in range(MAX_ITERATIONS):
            if not (rows := _find_unmatched_rows(targets, best)):
                break
            errors = encoded_goals[rows] - _encode_attributes(best.age[rows], best.gender[rows])
            trial_offsets = offsets[rows] + step_sizes[rows] * errors @ self._get_directions()
            trial_offsets = trial_offsets.renorm(2, 0, MAX_OFFSET)
            w_offsets = trial_offsets @ self._components.w_covariance_root
            trial = self._renderer.render(ws[rows] + w_offsets[:, None])
            trial_errors = encoded_goals[rows] - _encode_attributes(trial.age, trial.gender)
            improved = _get_error_norm(trial_errors) < _get_error_norm(errors)
            step_sizes[rows] *= torch.where(improved, 1.2, 0.4)[:, None]
            for kept, candidate in zip((offsets, *best), (trial_offsets, *trial), strict=True):
                kept[torch.tensor(rows)[improved]] = candidate[improved]
        return best

    def _get_directions(self) -> Tensor:
        """[2, w_dim], in standard deviations of W: each adds 1 to one encoded attribute only."""
        if self._directions is None:  # `cached_property` would block other batches without reports
            ws = self._resolver.map_seeds(range(GRADIENT_SAMPLE_COUNT), truncation=1.0)
            jacobian = self._executor.run(
                "steer", self._compute_jacobians, ws, is_compute_intensive=True
            ).mean(0)
            gram = jacobian @ self._components.w_covariance_root @ jacobian.T
            self._directions = torch.linalg.pinv(gram) @ jacobian
        return self._directions

    def _compute_jacobians(self, ws: Tensor) -> Tensor:
        """[N, 2, w_dim]: the gradients of the encoded attributes with respect to w."""
        generator = self._components.generator
        with torch.enable_grad():
            w = ws[:, 0].clone().requires_grad_()
            output = self._components.landmarks(generator.synthesis(generator.broadcast(w)))
            sums = encode_age(output.age).sum(), output.gender_logit.sum()
            return torch.stack([torch.autograd.grad(x, w, retain_graph=True)[0] for x in sums], 1)
