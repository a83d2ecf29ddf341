"""The stored latent format, and the field types that accept a seed, a latent or a photo."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, StrictBytes, Tag, model_validator

from extswap.schemas.base import Schema

SEED_LIMIT = 2**32
BOM_AND_WHITESPACE = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # in UTF-8, UTF-16 and UTF-32

Seed = Annotated[int, Field(ge=0, lt=SEED_LIMIT)]


class Latent(Schema):
    """A face in W or W+. It is valid only for the generator that `model` names."""

    format_version: Literal[1] = 1
    model: str = Field(pattern="^[0-9a-f]{16}$", description="The generator's fingerprint.")
    values: list[list[Annotated[float, Field(ge=-1e4, le=1e4)]]] = Field(
        repr=False, description="One row in W; one row for each layer in W+."
    )

    @model_validator(mode="before")
    @classmethod
    def _unwrap_projection(cls, value: Any) -> Any:
        """Accept the whole response of /project in place of its latent."""
        return value.get("latent", value) if isinstance(value, dict) else value

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.model_dump_json(), "utf-8")


def _parse_json(value: Any) -> Any:
    """A seed or latent may arrive as text, and a latent also as a file in any Unicode encoding."""
    is_json_file = isinstance(value, bytes) and value[:64].lstrip(BOM_AND_WHITESPACE)[:1] == b"{"
    if not (is_json_file or isinstance(value, str)):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError("expected an integer seed or a latent's JSON, got invalid JSON") from None


def _get_tag(value: Any) -> str:
    return "photo" if isinstance(value, bytes) else "seed" if isinstance(value, int) else "latent"


_TaggedSeed = Annotated[Seed, Tag("seed")]
_TaggedLatent = Annotated[Latent, Tag("latent")]
_TaggedPhoto = Annotated[StrictBytes, Tag("photo")]
SeedOrLatent = Annotated[
    _TaggedSeed | _TaggedLatent, Discriminator(_get_tag), BeforeValidator(_parse_json)
]
SeedLatentOrPhoto = Annotated[
    _TaggedSeed | _TaggedLatent | _TaggedPhoto,
    Discriminator(_get_tag),
    BeforeValidator(_parse_json),
]
