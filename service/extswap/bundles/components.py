"""A model's networks on one device."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from extswap.bundles.catalog import (
    find_archived_generators,
    get_model_info,
    resolve_network_sources,
)
from extswap.bundles.store import Bundle
from extswap.networks.attributes import AttributeEncoder
from extswap.networks.fusion import FusionNetwork
from extswap.networks.generator import Generator
from extswap.networks.identity import IdentityEncoder
from extswap.networks.landmarks import LandmarkNetwork
from extswap.networks.layers import fold_batch_norms
from extswap.networks.mapper import Mapper
from extswap.ops.linalg import compute_covariance_root

W_SAMPLE_COUNT = 4096


class ModelComponents:
    """The networks of the bundle in `directory`, with those that it inherits from the starter.

    Each loads on first use, frozen. With `fold_norms` they run faster but cannot be saved.
    """

    def __init__(self, directory: Path, device: torch.device, fold_norms: bool = False):
        self.device = device
        self.info = get_model_info(directory)
        sources = resolve_network_sources(directory)
        self.bundles = {name: Bundle(source) for name, source in sources.items()}
        self.has_mapper = "mapper" in self.bundles
        self.has_recogniser = "recogniser" in self.bundles
        self.has_fusion = "fusion" in self.bundles
        self._directory = directory
        self._fold_norms = fold_norms
        self._archived_generators: dict[str, Generator] = {}

    def _load_network(self, name: str) -> Any:
        network = self.bundles[name].load(name, self.device)
        if self._fold_norms:
            fold_batch_norms(network)
        return network

    def load_all(self) -> None:
        for name in [*self.bundles, "w_covariance_root"]:
            getattr(self, name)

    @cached_property
    def generator(self) -> Generator:
        return self._load_network("generator")

    @cached_property
    def identity(self) -> IdentityEncoder:
        return self._load_network("identity")

    @cached_property
    def attributes(self) -> AttributeEncoder:
        return self._load_network("attributes")

    @cached_property
    def mapper(self) -> Mapper:
        return self._load_network("mapper")

    @cached_property
    def fusion(self) -> FusionNetwork:
        return self._load_network("fusion")

    @cached_property
    def landmarks(self) -> LandmarkNetwork:
        return self._load_network("landmarks")

    @cached_property
    def recogniser(self) -> nn.Module:
        """The network of the identity loss: the bundle's ArcFace, or else its identity encoder."""
        return self._load_network("recogniser") if self.has_recogniser else self.identity

    @cached_property
    def w_covariance_root(self) -> Tensor:
        """[w_dim, w_dim], on the CPU: the square root of the covariance of W."""
        rng = torch.Generator().manual_seed(0)
        z = torch.randn(W_SAMPLE_COUNT, self.generator.config.z_dim, generator=rng)
        w = self.generator.mapping(z.to(self.device))
        return compute_covariance_root(w.cpu().double()).float()

    def find_generator(self, latent_tag: str) -> Generator | None:
        """The generator of latents with this tag: the model's own, an archived one, or None."""
        if latent_tag == self.info.generator_fingerprint:
            return self.generator
        if latent_tag not in self._archived_generators:
            if not (directory := find_archived_generators(self._directory).get(latent_tag)):
                return None
            self._archived_generators[latent_tag] = Bundle(directory).load("generator", self.device)
        return self._archived_generators[latent_tag]
