"""Complete requests, the same for HTTP, the CLI, the library and the queue."""

import math
import secrets
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter

from extswap.schemas.base import Schema
from extswap.schemas.defaults import SWAP_STEPS_WITH_FUSION, SWAP_STEPS_WITHOUT_MAPPER
from extswap.schemas.latents import SEED_LIMIT, SeedLatentOrPhoto
from extswap.schemas.model_info import ModelInfo
from extswap.schemas.options import GenerateOptions, MorphOptions, ProjectOptions, SwapOptions

# A long request runs in slices of this size, so that other requests can run in between.
IMAGES_PER_SLICE = 8
STEPS_PER_SLICE = 10

Upload = Annotated[bytes, Field(repr=False, strict=True)]


class BaseRequest(Schema):
    @property
    def uploads(self) -> dict[str, bytes]:
        """The image files, by field name."""
        return {name: value for name, value in self if isinstance(value, bytes)}

    @property
    def optimization_steps(self) -> int:
        return 0

    @property
    def slice_count(self) -> int:
        return max(1, math.ceil(self.optimization_steps / STEPS_PER_SLICE))

    def get_slice(self, index: int) -> Self:
        """The request that slice `index` runs. Optimization tracks its own progress."""
        return self

    def resolve_defaults(self, model: ModelInfo) -> Self:
        """Fill in random and model-dependent defaults, so that a retry gives the same result."""
        return self


class SwapRequest(SwapOptions, BaseRequest):
    operation: Literal["swap"] = "swap"
    source: Upload
    target: Upload

    @property
    def optimization_steps(self) -> int:
        return self.refine_steps or 0

    def resolve_defaults(self, model: ModelInfo) -> Self:
        if self.refine_steps is not None:
            return self
        if "mapper" not in model.networks:
            return self.model_copy(update={"refine_steps": SWAP_STEPS_WITHOUT_MAPPER})
        if "fusion" in model.networks and self.output == "photo":
            return self.model_copy(update={"refine_steps": SWAP_STEPS_WITH_FUSION})
        return self


class DetectRequest(BaseRequest):
    operation: Literal["detect"] = "detect"
    image: Upload


class GenerateRequest(GenerateOptions, BaseRequest):
    operation: Literal["generate"] = "generate"

    @property
    def seeds(self) -> list[int]:
        return [((self.seed or 0) + offset) % SEED_LIMIT for offset in range(self.count)]

    @property
    def slice_count(self) -> int:
        return -(-self.count // IMAGES_PER_SLICE)

    def get_slice(self, index: int) -> Self:
        return self.get_subrange(index * IMAGES_PER_SLICE, IMAGES_PER_SLICE)

    def get_subrange(self, offset: int, max_count: int) -> Self:
        """The request for at most `max_count` of these faces, starting at index `offset`."""
        seed = ((self.seed or 0) + offset) % SEED_LIMIT
        return self.model_copy(update={"seed": seed, "count": min(max_count, self.count - offset)})

    def resolve_defaults(self, model: ModelInfo) -> Self:
        return self.resolve_seed()

    def resolve_seed(self) -> Self:
        if self.seed is None and self.latent is None:
            return self.model_copy(update={"seed": secrets.randbelow(SEED_LIMIT)})
        return self


class ProjectRequest(ProjectOptions, BaseRequest):
    operation: Literal["project"] = "project"
    image: Upload

    @property
    def optimization_steps(self) -> int:
        return self.steps


class MorphRequest(MorphOptions, BaseRequest):
    operation: Literal["morph"] = "morph"
    start: SeedLatentOrPhoto = Field(repr=False)
    end: SeedLatentOrPhoto = Field(repr=False)

    @property
    def optimization_steps(self) -> int:
        return self.steps if self.uploads else 0


Request = SwapRequest | DetectRequest | GenerateRequest | ProjectRequest | MorphRequest
REQUEST_ADAPTER: TypeAdapter[Request] = TypeAdapter(
    Annotated[Request, Field(discriminator="operation")]
)
