"""Recognizing image files by name, in a directory or a ZIP archive."""

from pathlib import PurePath

IMAGE_SUFFIXES = "jpg jpeg jfif png webp avif heic heif gif bmp tif tiff"


def is_image_path(path: PurePath) -> bool:
    """Hidden files are excluded: macOS writes a `._` companion for each image that it copies."""
    is_hidden = any(part.startswith(".") for part in path.parts)
    return not is_hidden and path.suffix.lower()[1:] in IMAGE_SUFFIXES.split()
