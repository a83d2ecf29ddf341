"""Parsing and validation of the face commands' arguments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from extswap.errors import InvalidParameter

IMAGE_FORMATS = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".webp": "webp"}
ANIMATION_FORMATS = {".webp": "webp", ".mp4": "mp4"}
LATENT_FORMATS = {".json": "json"}


def resolve_output_format(
    output_path: Path, formats: Mapping[str, str], *inputs: Path | int, flag: str = "--out"
) -> Any:
    """Validate `output_path` before any computation, and return the format of its suffix."""
    suffix = output_path.suffix.lower()
    if suffix not in formats:
        detail = f"The suffix must be one of {', '.join(formats)}, got {output_path.suffix!r}."
        raise InvalidParameter(detail, flag)
    if not output_path.parent.is_dir():
        raise InvalidParameter(f"The directory {output_path.parent} does not exist.", flag)
    input_paths = [path for path in inputs if isinstance(path, Path) and path.exists()]
    if output_path.exists() and any(map(output_path.samefile, input_paths)):
        raise InvalidParameter(f"{output_path} would overwrite an input file.", flag)
    return formats[suffix]


def parse_seed_or_path(text: str) -> int | Path:
    """A number is a seed, unless a file of that name exists."""
    return int(text) if text.isdecimal() and not Path(text).is_file() else Path(text)


def split_age_range(text: str | None) -> list[str] | None:
    """Split "30-40" into its bounds. The request schema validates them."""
    if text is not None and text.count("-") != 1:
        detail = f"The age must be a range of years such as 30-40, got {text!r}."
        raise InvalidParameter(detail, "--age")
    return text.split("-") if text else None


def omit_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
