"""Commands' input and output when it is a whole directory."""

import sys
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from extswap.errors import ExtswapError, InvalidParameter
from extswap.images.suffixes import is_image_path
from extswap.operations import Operations
from extswap.schemas.face_set import iterate_face_set_files
from extswap.schemas.results import Picture

PER_IMAGE_ERROR_CODES = ("too_large", "deadline_exceeded", "worker_crashed", "internal_error")
CONCURRENT_SWAP_COUNT = 3  # overlaps decoding and uploads with work on the device


def write_face_set(pictures: Iterable[Picture], count: int, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    pictures = tqdm(pictures, total=count, unit="face", disable=None)
    for name, data in iterate_face_set_files(pictures):
        (output_directory / name).write_bytes(data)


def swap_directory(
    operations: Operations,
    source: Path,
    target_directory: Path,
    output_directory: Path,
    **options: Any,
) -> int:
    """Swap `source` into every image under `target_directory`.

    Prints each image that fails, and returns their number.
    """
    relative_paths = _list_target_images(target_directory, output_directory)

    def swap_image(relative_path: Path, output_stem: Path) -> bool:
        try:
            picture = operations.swap(source, target_directory / relative_path, **options)
        except ExtswapError as error:
            if not _is_per_image_error(error):
                raise
            tqdm.write(f"{str(relative_path)!r}: {error.detail} ({error.code})", sys.stderr)
            return False
        output_path = output_directory / f"{output_stem}.{picture.extension}"
        if output_path.exists() and output_path.samefile(source):
            raise InvalidParameter(f"{output_path} would overwrite the source.", "--out")
        output_path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(output_path)
        return True

    executor = ThreadPoolExecutor(CONCURRENT_SWAP_COUNT)
    try:
        successes = executor.map(swap_image, relative_paths, _get_output_stems(relative_paths))
        image_count = len(relative_paths)
        return image_count - sum(tqdm(successes, total=image_count, unit="image", disable=None))
    finally:
        executor.shutdown(cancel_futures=True)


def _list_target_images(target_directory: Path, output_directory: Path) -> list[Path]:
    """Return sorted relative paths, excluding files under `output_directory`."""
    output_root = output_directory.resolve()
    if target_directory.resolve().is_relative_to(output_root):
        detail = f"{output_directory} contains the target images, which could be overwritten."
        raise InvalidParameter(detail, "--out")
    file_paths = sorted(
        path.relative_to(target_directory)
        for path in target_directory.rglob("*")
        if path.is_file() and not path.resolve().is_relative_to(output_root)
    )
    if not (image_paths := [path for path in file_paths if is_image_path(path)]):
        raise InvalidParameter(f"{target_directory} contains no images.", "TARGET")
    return image_paths


def _get_output_stems(paths: list[Path]) -> list[Path]:
    """Remove each suffix, unless paths would then collide on a case-insensitive file system."""
    keys = [path.with_suffix("").as_posix().lower() for path in paths]
    key_counts = Counter(keys)
    return [
        path if key_counts[key] > 1 else path.with_suffix("")
        for path, key in zip(paths, keys, strict=True)
    ]


def _is_per_image_error(error: ExtswapError) -> bool:
    """Any other error would repeat for every image."""
    if error.field:
        return error.field in ("target", "format")
    return error.code in PER_IMAGE_ERROR_CODES
