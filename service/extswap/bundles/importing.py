"""Converts a public checkpoint to a bundle, from a local file or from its publisher."""

import tempfile
from pathlib import Path
from typing import IO, Any

import httpx
import torch
from torch import nn
from tqdm import tqdm

from extswap.bundles.catalog import PUBLISHED_MODELS
from extswap.bundles.importers import arcface, face_transformer, nvidia, rosinality
from extswap.bundles.importers.pickles import load_pickle
from extswap.bundles.manifest import MANIFEST_FILE, Manifest, Networks, read_manifest
from extswap.bundles.store import save_bundle, save_network, write_manifest
from extswap.errors import BadCheckpoint, ExtswapError, InvalidParameter

UNKNOWN_LICENCE = "that of the imported file"
SUPPORTED_FORMATS = "StyleGAN2 (NVIDIA's or rosinality's), Face Transformer, IR-SE or iresnet"


def _convert_checkpoint(checkpoint: Any) -> tuple[str, nn.Module]:
    if isinstance(checkpoint, dict):  # DataParallel prefixes every key
        checkpoint = {key.removeprefix("module."): value for key, value in checkpoint.items()}
    match checkpoint:
        case {"G_ema": _}:
            return "generator", nvidia.convert_pytorch_snapshot(checkpoint)
        case (_, _, {"components": _}):
            return "generator", nvidia.convert_tensorflow_snapshot(checkpoint)
        case {"g_ema": _}:
            return "generator", rosinality.convert_checkpoint(checkpoint)
        case {"patch_to_embedding.weight": _}:
            return "identity", face_transformer.convert_weights(checkpoint)
        case {"input_layer.0.weight": _}:
            return "recogniser", arcface.convert_ir_se(checkpoint)
        case {"features.running_mean": _}:
            return "recogniser", arcface.convert_iresnet(checkpoint)
    raise BadCheckpoint(f"The file contains no {SUPPORTED_FORMATS}.")


def read_checkpoint(file: IO[bytes]) -> tuple[str, nn.Module]:
    """Returns the name that the file's network has in a bundle, and the network."""
    if file.read(1) in (b"<", b"v"):
        raise BadCheckpoint("The file is a web page or a Git LFS pointer, not a checkpoint.")
    file.seek(0)
    try:
        # Noise that the file lacks keeps its initial value, which must be reproducible.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            name, network = _convert_checkpoint(load_pickle(file))
    except ExtswapError:
        raise
    except Exception as error:  # a damaged pickle can raise any exception type
        cause = f"{type(error).__name__}: {error}"[:300]
        raise BadCheckpoint(
            f"The file is damaged, or is not a {SUPPORTED_FORMATS} ({cause!r})."
        ) from None
    for key, tensor in network.state_dict().items():
        if not tensor.isfinite().all():
            raise BadCheckpoint(f"Weights must be finite, but {key} contains NaN or infinity.")
    return name, network


def import_checkpoint(path: Path, output_directory: Path, licence: str | None = None) -> str:
    """Adds the network in `path` to a new or existing bundle, and returns the network's name."""
    with path.open("rb") as file:
        name, network = read_checkpoint(file)
    licence = licence or UNKNOWN_LICENCE
    manifest = Manifest(name=output_directory.resolve().name, licence=licence, networks=Networks())
    if (output_directory / MANIFEST_FILE).exists():
        manifest = read_manifest(output_directory)
    if name in manifest.networks.present:
        raise InvalidParameter(
            f"The {name} network of {output_directory} would be lost. Choose another directory.",
            "--out",
        )
    if licence not in manifest.licence:
        manifest.licence += f"; {name}: {licence}"
    output_directory.mkdir(parents=True, exist_ok=True)
    setattr(manifest.networks, name, save_network(output_directory, name, network))
    write_manifest(output_directory, manifest)
    return name


def _download_file(url: str, file: IO[bytes]) -> None:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            size = int(response.raise_for_status().headers.get("content-length", 0))
            with tqdm.wrapattr(file, "write", total=size or None) as progress_file:
                for chunk in response.iter_bytes():
                    progress_file.write(chunk)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise BadCheckpoint(f"The download failed: {error}") from None
    file.seek(0)


def pull_model(model: str, output_directory: Path, mirror: str | None = None) -> None:
    """Downloads and converts a published model. `output_directory` is created atomically."""
    published, parent = PUBLISHED_MODELS[model], output_directory.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=parent) as file:
        _download_file(mirror or published.url, file)
        name, network = read_checkpoint(file)
    with tempfile.TemporaryDirectory(prefix=".pull-", dir=parent) as temporary_directory:
        staging_directory = Path(temporary_directory) / model
        save_bundle(staging_directory, {name: network}, name=model, licence=published.licence)
        staging_directory.rename(output_directory)
