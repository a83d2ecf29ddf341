"""Loads and saves bundles. Weights are safetensors, so loading never unpickles."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import safetensors.torch
import torch
from pydantic import JsonValue, TypeAdapter, ValidationError
from torch import Tensor, nn

from extswap.bundles.manifest import (
    MANIFEST_FILE,
    Manifest,
    NetworkEntry,
    Networks,
    get_weights_filename,
    read_manifest,
)
from extswap.errors import BadBundle
from extswap.networks.attributes import AttributeConfig, AttributeEncoder
from extswap.networks.config import get_omitted_fields
from extswap.networks.fusion import FusionConfig, FusionNetwork
from extswap.networks.generator import Generator, GeneratorConfig
from extswap.networks.identity import IdentityConfig, IdentityEncoder
from extswap.networks.landmarks import LandmarkConfig, LandmarkNetwork
from extswap.networks.mapper import Mapper, MapperConfig
from extswap.networks.recogniser import Recogniser, RecogniserConfig
from extswap.runtime.devices import move_to_device

ARCHITECTURES: dict[str, tuple[type[nn.Module], type]] = {
    "generator": (Generator, GeneratorConfig),
    "identity": (IdentityEncoder, IdentityConfig),
    "attributes": (AttributeEncoder, AttributeConfig),
    "mapper": (Mapper, MapperConfig),
    "landmarks": (LandmarkNetwork, LandmarkConfig),
    "recogniser": (Recogniser, RecogniserConfig),
    "fusion": (FusionNetwork, FusionConfig),
}


def _build_network(name: str, config: dict[str, JsonValue], state: dict[str, Tensor]) -> nn.Module:
    network_class, config_class = ARCHITECTURES[name]
    with torch.device("meta"):  # skips initialization, which would consume the global random state
        network = network_class(TypeAdapter(config_class).validate_python(config))
    fp32_state = {
        key: tensor.to(torch.float32, copy=True) if tensor.is_floating_point() else tensor
        for key, tensor in state.items()
    }
    network.load_state_dict(fp32_state, assign=True)
    return network


class Bundle:
    """A bundle directory, whose networks are loaded individually."""

    def __init__(self, directory: Path):
        self.directory = directory
        self.manifest = read_manifest(directory)

    def __contains__(self, name: str) -> bool:
        return getattr(self.manifest.networks, name) is not None

    @torch.inference_mode(False)  # autograd cannot use tensors that are created in inference mode
    def load(self, name: str, device: torch.device | str = "cpu") -> Any:
        """The network `name` in fp32, frozen and in evaluation mode."""
        if name not in self:
            raise BadBundle(f"The bundle {self.directory} has no {name} network.")
        entry = self.manifest.networks.present[name]
        path = self.directory / get_weights_filename(name)
        data = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(data).hexdigest() != entry.sha256:
            raise BadBundle(f"{path} is missing or damaged: its SHA-256 must be {entry.sha256}.")
        try:
            network = _build_network(name, entry.config, safetensors.torch.load(data))
        except (RuntimeError, ValidationError) as error:
            raise BadBundle(f"{path} does not match the config in the manifest: {error}") from None
        return move_to_device(network, device).eval().requires_grad_(False)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Opens a temporary file for writing, which replaces `path` if the block succeeds."""
    temporary_path = path.with_suffix(".tmp")
    with temporary_path.open("wb") as file:
        yield file
    temporary_path.replace(path)


def write_manifest(directory: Path, manifest: Manifest) -> None:
    with open_atomically(directory / MANIFEST_FILE) as file:
        file.write(manifest.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")


def save_network(directory: Path, name: str, network: Any, half: bool = False) -> NetworkEntry:
    """Writes the weights of `network`, and returns its manifest entry.

    Matrices and kernels are stored in fp16 if `half` is set or if that is lossless. A network that
    is loaded and saved again therefore keeps its hash, and its latents stay valid.
    """
    state = network.state_dict()
    matrices = {key: tensor for key, tensor in state.items() if tensor.ndim > 1}
    if half or all(torch.equal(matrix.half().to(matrix), matrix) for matrix in matrices.values()):
        state |= {key: matrix.half() for key, matrix in matrices.items()}
    data = safetensors.torch.save({key: tensor.cpu().contiguous() for key, tensor in state.items()})
    with open_atomically(directory / get_weights_filename(name)) as file:
        file.write(data)
    config = TypeAdapter(type(network.config)).dump_python(
        network.config, mode="json", exclude=get_omitted_fields(network.config)
    )
    return NetworkEntry(config=config, sha256=hashlib.sha256(data).hexdigest())


def save_bundle(
    directory: Path,
    networks: Mapping[str, Any],
    *,
    name: str,
    licence: str,
    training: dict[str, JsonValue] | None = None,
    half_names: Collection[str] = (),
) -> Bundle:
    """Writes `networks`, those in `half_names` in fp16, and a new manifest.

    `training` is a free-form record of their training.
    """
    directory.mkdir(parents=True, exist_ok=True)
    entries = {
        key: save_network(directory, key, network, key in half_names)
        for key, network in networks.items()
    }
    write_manifest(
        directory,
        Manifest(name=name, licence=licence, networks=Networks(**entries), training=training or {}),
    )
    return Bundle(directory)
