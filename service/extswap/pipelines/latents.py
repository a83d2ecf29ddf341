"""Conversion between seeds, stored latents and W+."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.errors import InvalidParameter, WrongModel
from extswap.networks.generator import Generator
from extswap.runtime.executor import DeviceExecutor
from extswap.schemas.latents import Latent


class ResolvedLatent(NamedTuple):
    ws: Tensor  # [num_ws, w_dim]
    generator: Generator  # the model's, or an archived one for a latent of an earlier release


def sample_z(seed: int, z_dim: int) -> Tensor:
    """The z of a seed, as in StyleGAN2's reference scripts."""
    return torch.from_numpy(np.random.RandomState(seed).randn(z_dim)).float()


class LatentResolver:
    def __init__(self, components: ModelComponents, executor: DeviceExecutor):
        self._components = components
        self._executor = executor

    def map_seeds(self, seeds: Sequence[int], truncation: float | Sequence[float]) -> Tensor:
        """[N, num_ws, w_dim], with one `truncation` for all seeds or one for each."""
        generator = self._components.generator
        z = torch.stack([sample_z(seed, generator.config.z_dim) for seed in seeds])
        psi = torch.tensor(truncation, dtype=z.dtype).expand(len(z))[:, None]
        return generator.broadcast(self._executor.run("map", generator.mapping, z, psi))

    def resolve(self, face: int | Latent, truncation: float, field: str) -> ResolvedLatent:
        """Only a seed is truncated: a latent defines one exact image."""
        if isinstance(face, int):
            return ResolvedLatent(self.map_seeds([face], truncation)[0], self._components.generator)
        if not (generator := self._components.find_generator(face.model)):
            expected = self._components.info.generator_fingerprint
            raise WrongModel(f"The latent's model must be {expected}, got {face.model}.", field)
        num_ws, w_dim = generator.config.num_ws, generator.config.w_dim
        widths = sorted({len(row) for row in face.values})
        if len(face.values) not in (1, num_ws) or widths != [w_dim]:
            shape = f"{len(face.values)} rows of {widths[:4]}"
            detail = f"The latent's values must be 1 or {num_ws} rows of {w_dim}, got {shape}."
            raise InvalidParameter(detail, field)
        return ResolvedLatent(torch.tensor(face.values).expand(num_ws, -1), generator)

    def export_latent(self, ws: Tensor) -> Latent:
        """Each value is stored as the shortest decimal that restores its float32."""
        values = ws.numpy().astype(str).astype(float).tolist()
        return Latent(model=self._components.info.generator_fingerprint, values=values)
