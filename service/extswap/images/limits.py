"""The limits on an uploaded image."""

from dataclasses import dataclass

MEGABYTE = 2**20


@dataclass(frozen=True)
class ImageLimits:
    max_file_mb: float = 32
    max_megapixels: float = 110

    @property
    def max_file_bytes(self) -> int:
        return int(self.max_file_mb * MEGABYTE)
