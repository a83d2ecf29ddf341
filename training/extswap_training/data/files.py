"""Uniform access to the files of a directory or a zip archive."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from extswap.images.suffixes import is_image_path
from extswap_training.errors import BadDataset

DatasetFile = Path | zipfile.Path
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def open_dataset_root(path: Path) -> DatasetFile:
    """The root of a directory or a zip. If a zip contains only a directory, that is the root."""
    if path.is_dir():
        return path
    if not zipfile.is_zipfile(path):
        raise BadDataset(f"{path} must be a directory or a zip file.")
    root = zipfile.Path(path)
    entries = [entry for entry in root.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else root


def _list_file_names(root: DatasetFile) -> Iterator[str]:
    if isinstance(root, Path):
        return (file.relative_to(root).as_posix() for file in root.rglob("*") if file.is_file())
    names = (name for name in root.root.namelist() if not name.endswith("/"))
    return (name.removeprefix(root.at) for name in names if name.startswith(root.at))


def list_image_names(root: DatasetFile) -> list[str]:
    """The sorted paths, relative to `root`, of all images below it."""
    names = sorted(name for name in _list_file_names(root) if is_image_path(PurePosixPath(name)))
    if not names:
        raise BadDataset(f"{root} contains no images.")
    return names
