"""The options of each operation, apart from its uploads."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from extswap.schemas import defaults
from extswap.schemas.base import Schema
from extswap.schemas.defaults import AnimationFormat, Gender, ImageFormat, LatentSpace, SwapOutput
from extswap.schemas.latents import Seed, SeedOrLatent

FACE_INDEX_DESCRIPTION = "The face's index by size, as in /detect: 0 is the largest."

FaceIndex = Annotated[int, Field(ge=0, le=100_000)]
StepCount = Annotated[int, Field(ge=0, le=2000)]
Years = Annotated[float, Field(ge=0, le=100)]
Truncation = Annotated[
    float,
    Field(
        ge=0, le=2, description="Truncation psi for seeds: lower is cleaner, higher more varied."
    ),
]


class SwapOptions(Schema):
    source_face: FaceIndex = Field(0, description=FACE_INDEX_DESCRIPTION)
    target_face: FaceIndex | Literal["all"] = Field(0, description="An index by size, or `all`.")
    strength: float = Field(
        defaults.STRENGTH, ge=0, le=1, description="From the target's identity (0) to the source's."
    )
    refine_steps: StepCount | None = Field(
        None,
        description="Latent optimization steps. "
        f"By default {defaults.SWAP_STEPS_WITH_FUSION} through a fusion network, "
        f"{defaults.SWAP_STEPS_WITHOUT_MAPPER} for a model with no mapper, and otherwise 0.",
    )
    output: SwapOutput = Field(
        "photo", description="`aligned` is the generator's raw image, without blending."
    )
    format: ImageFormat | None = Field(
        None, description="By default jpeg, or png for a target with transparency."
    )


class GenerateOptions(Schema):
    seed: Seed | None = Field(None, description="Random by default.")
    count: int = Field(1, ge=1, description="The number of faces, with consecutive seeds.")
    truncation: Truncation = defaults.TRUNCATION
    gender: Gender | None = Field(None, description="The apparent gender to steer towards.")
    age: tuple[Years, Years] | None = Field(
        None, description="The minimum and maximum apparent age to steer towards, in years."
    )
    latent: (
        SeedOrLatent | Annotated[list[SeedOrLatent], Field(min_length=1, max_length=2)] | None
    ) = Field(None, description="A latent or seed, or a list of two to mix: coarse, then fine.")
    crossover: int = Field(
        defaults.CROSSOVER,
        ge=1,
        description="In a mix, the number of layers from the first latent.",
    )
    format: ImageFormat = "jpeg"

    @field_validator("age")
    @classmethod
    def _check_age_order(cls, age: tuple[float, float] | None) -> tuple[float, float] | None:
        if age and age[0] > age[1]:
            raise ValueError(f"age must be [minimum, maximum], got [{age[0]:g}, {age[1]:g}]")
        return age

    @field_validator("latent")
    @classmethod
    def _check_exclusive(cls, latent: Any, info: ValidationInfo) -> Any:
        unset_values = {"seed": None, "count": 1, "gender": None, "age": None}
        names = [
            name for name, unset in unset_values.items() if info.data.get(name, unset) != unset
        ]
        if latent is not None and names:
            raise ValueError(f"latent cannot be combined with {' or '.join(names)}")
        return latent


class ProjectOptions(Schema):
    face: FaceIndex = Field(0, description=FACE_INDEX_DESCRIPTION)
    steps: StepCount = Field(defaults.PROJECTION_STEPS, description="Latent optimization steps.")
    space: LatentSpace = Field(
        "w+", description="`w` shares one style between all layers: cleaner, but less accurate."
    )
    format: ImageFormat = Field("jpeg", description="The format of the reconstruction.")


class MorphOptions(Schema):
    frames: int = Field(
        defaults.MORPH_FRAME_COUNT, ge=2, le=300, description="The frame count, at 25 fps."
    )
    steps: StepCount = Field(
        defaults.PROJECTION_STEPS, description="Optimization steps for projecting each photo."
    )
    truncation: Truncation = defaults.TRUNCATION
    format: AnimationFormat = "webp"
