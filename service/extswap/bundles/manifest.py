"""The bundle format: its file names and `manifest.json`. This module does not import torch."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError

from extswap.errors import BadBundle

MANIFEST_FILE = "manifest.json"
CODES_FILE = "codes.safetensors"  # optional: the basis of the generator's codes, for training

Fingerprint = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
SubdirectoryName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class NetworkEntry(BaseModel, extra="forbid"):
    """One network: the fields of its config class, and the hash of its weights file."""

    config: dict[str, JsonValue]
    sha256: str


class Networks(BaseModel, extra="forbid"):
    generator: NetworkEntry | None = None
    identity: NetworkEntry | None = None
    attributes: NetworkEntry | None = None
    mapper: NetworkEntry | None = None
    landmarks: NetworkEntry | None = None
    recogniser: NetworkEntry | None = None
    fusion: NetworkEntry | None = None

    @property
    def present(self) -> dict[str, NetworkEntry]:
        return {name: entry for name, entry in self if entry}

    @property
    def fingerprint(self) -> str:
        """Equal for two sets of networks exactly when their configs and weights are equal."""
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()[:16]


class Manifest(BaseModel, extra="forbid"):
    """Fields that are None are not written, so releases that lack them can read the manifest."""

    format_version: Literal[1] = 1
    name: str
    licence: str
    networks: Networks
    latent_tags: dict[Fingerprint, Fingerprint] | None = None
    """Maps a generator's fingerprint to the tag of its latents, which by default is the same.

    Latents never pass through the mapping network, so generators that differ only there can share
    a tag.
    """
    archived_generators: list[SubdirectoryName] | None = None
    """Nested bundles, each with a predecessor of this generator that renders its stored latents."""
    training: dict[str, JsonValue] = {}


def get_weights_filename(network_name: str) -> str:
    return f"{network_name}.safetensors"


BUNDLE_FILES = (MANIFEST_FILE, CODES_FILE, *map(get_weights_filename, Networks.model_fields))
"""Every file that a bundle can contain, apart from those of its archived generators."""


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST_FILE
    try:
        return Manifest.model_validate_json(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise BadBundle(f"{path} is not a valid manifest for this release: {error}") from None
