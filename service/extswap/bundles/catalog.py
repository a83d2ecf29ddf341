"""Resolves a model name to a bundle, and a bundle to its networks and latent tags.

Every bundle inherits from the starter: the networks that it lacks, and the manifest's declarations
about a generator that it shares with the starter.
"""

from dataclasses import dataclass
from pathlib import Path

from extswap.bundles.hub import HUB_PREFIX, download_bundle
from extswap.bundles.manifest import MANIFEST_FILE, NetworkEntry, Networks, read_manifest
from extswap.errors import BadBundle
from extswap.schemas.model_info import ModelInfo

STARTER_DIRECTORY = Path(__file__).parent / "starter"
# A mapper is valid only with the generator and the encoders that it was trained with.
JOINTLY_TRAINED_NETWORKS = {"generator", "identity", "attributes", "mapper"}


@dataclass(frozen=True)
class PublishedModel:
    url: str
    licence: str
    terms: str


PUBLISHED_MODELS = {
    "ffhq-1024": PublishedModel(
        "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/ffhq.pkl",
        "NVIDIA Source Code License",
        "It is for research or evaluation only, not for commercial use. Read the terms at\n"
        "https://github.com/NVlabs/stylegan2-ada-pytorch/blob/main/LICENSE.txt",
    )
}


def find_bundle(model: str, models_dir: Path) -> Path:
    """The directory of `model`: "starter", a published model, a path or a hub repository.

    A hub repository requires its prefix, so that a mistyped path never downloads another model.
    """
    if model == "starter":
        return STARTER_DIRECTORY
    if model.startswith(HUB_PREFIX):
        return download_bundle(model)
    directory = (models_dir / model if model in PUBLISHED_MODELS else Path(model)).expanduser()
    if (directory / MANIFEST_FILE).is_file():
        return directory
    if model in PUBLISHED_MODELS:
        raise BadBundle(f"{model} is not downloaded yet. Run: extswap models pull {model}")
    raise BadBundle(
        f"model must be a known name ({', '.join(['starter', *PUBLISHED_MODELS])}), a directory "
        f"with {MANIFEST_FILE}, or a hub repository as {HUB_PREFIX}owner/name, got {model}."
    )


def resolve_network_sources(directory: Path) -> dict[str, Path]:
    """Maps each network of the model in `directory` to the bundle that stores it."""
    own_names = read_manifest(directory).networks.present.keys()
    inherited_names = set(read_manifest(STARTER_DIRECTORY).networks.present)
    if own_names & JOINTLY_TRAINED_NETWORKS:
        inherited_names -= {"attributes", "mapper", "fusion"}
    if "mapper" in own_names and (missing := sorted(JOINTLY_TRAINED_NETWORKS - own_names)):
        raise BadBundle(f"{directory} has a mapper, but not its {' or '.join(missing)} network.")
    inherited_sources = dict.fromkeys(sorted(inherited_names), STARTER_DIRECTORY)
    return inherited_sources | dict.fromkeys(own_names, directory)


def _get_latent_tag(directory: Path, generator: NetworkEntry) -> str:
    fingerprint = Networks(generator=generator).fingerprint
    for source in (directory, STARTER_DIRECTORY):
        if tag := (read_manifest(source).latent_tags or {}).get(fingerprint):
            return tag
    return fingerprint


def get_model_info(directory: Path) -> ModelInfo:
    """Describes the model in `directory`, including its inherited networks."""
    manifest, sources = read_manifest(directory), resolve_network_sources(directory)
    entries = {name: read_manifest(path).networks.present[name] for name, path in sources.items()}
    networks = Networks(**entries)
    return ModelInfo(
        name=manifest.name,
        fingerprint=networks.fingerprint,
        generator_fingerprint=_get_latent_tag(directory, entries["generator"]),
        licence=manifest.licence,
        resolution=entries["generator"].config.get("resolution", 1024),
        networks=list(networks.present),
        borrowed=[name for name in networks.present if sources[name] != directory],
    )


def find_archived_generators(directory: Path) -> dict[str, Path]:
    """The bundles of generators that a model keeps only for stored latents, by latent tag."""
    latent_tag = get_model_info(directory).generator_fingerprint
    archives = [
        source / name
        for source in (directory, STARTER_DIRECTORY)
        if get_model_info(source).generator_fingerprint == latent_tag
        for name in read_manifest(source).archived_generators or []
    ]
    return {get_model_info(archive).generator_fingerprint: archive for archive in archives}
