"""Results, the same for HTTP, the CLI, the library and the queue."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from extswap.schemas.base import Schema
from extswap.schemas.latents import Latent

GENDER_DESCRIPTION = "From 0 (feminine) to 1 (masculine)."


class Picture(Schema):
    """An encoded image or video, marked as synthetic. Age and gender estimate appearance."""

    data: bytes = Field(repr=False)
    media_type: str
    width: int
    height: int
    seed: int | None = None
    age: float | None = None
    gender: float | None = Field(None, description=GENDER_DESCRIPTION)

    @property
    def extension(self) -> str:
        return self.media_type.partition("/")[2].replace("jpeg", "jpg")

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.data)


class Face(Schema):
    """Positions are in pixels of the upright image. Age and gender estimate appearance."""

    index: int
    box: tuple[int, int, int, int] = Field(description="Left, top, right, bottom.")
    score: float
    landmarks: list[tuple[float, float]] = Field(description="The standard 68 points.")
    age: float
    gender: float = Field(description=GENDER_DESCRIPTION)


class Projection(Schema):
    latent: Latent
    reconstruction: Picture
    error: float = Field(description="The perceptual distance from the aligned photo.")


class Result(Schema):
    images: list[Picture] = Field(default_factory=list)
    faces: list[Face] = Field(default_factory=list)
    projection: Projection | None = None


def merge_results(results: Sequence[Result]) -> Result:
    """Combine a request's slices: concatenate the lists, and take other fields from the last."""
    fields = dict(results[-1])
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = [item for result in results for item in getattr(result, name)]
    return Result(**fields)
