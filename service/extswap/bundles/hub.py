"""Downloads bundles from the Hugging Face hub."""

from collections.abc import Sequence
from pathlib import Path

from extswap.bundles.manifest import BUNDLE_FILES, CODES_FILE, read_manifest
from extswap.errors import BadBundle

HUB_PREFIX = "hf://"


def _download_files(model: str, filenames: Sequence[str]) -> Path:
    """Downloads those of `filenames` that the repository has, and returns the snapshot's path."""
    from huggingface_hub import snapshot_download

    repository, _, revision = model.removeprefix(HUB_PREFIX).partition("@")
    try:
        return Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=list(filenames))
        )
    except (OSError, ValueError) as error:
        raise BadBundle(f"Cannot download {model} ({type(error).__name__}).") from None


def download_bundle(model: str) -> Path:
    """Downloads `hf://owner/name[@revision]` with its archived generators, and no other files."""
    try:
        directory = _download_files(model, BUNDLE_FILES)
    except BadBundle:
        # Offline, the hub client rejects a cached snapshot that lacks a requested file. Serving
        # does not read the codes, so a snapshot that was cached without them must still open.
        directory = _download_files(model, [name for name in BUNDLE_FILES if name != CODES_FILE])
    if archives := read_manifest(directory).archived_generators:
        nested_files = [f"{archive}/{name}" for archive in archives for name in BUNDLE_FILES]
        return _download_files(model, [*BUNDLE_FILES, *nested_files])
    return directory
