"""Schemas that only the HTTP API uses. Their class names are public through /openapi.json."""

from typing import Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from extswap.api.problems import Problem
from extswap.brokers.base import State
from extswap.schemas.base import Schema
from extswap.schemas.latents import SeedOrLatent
from extswap.schemas.model_info import ModelInfo
from extswap.schemas.options import GenerateOptions, MorphOptions, ProjectOptions, SwapOptions
from extswap.schemas.results import Face, Picture, Projection


def _make_examples_config(*bodies: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


class SwapForm(SwapOptions):
    source: UploadFile = Field(description="The image that provides the identity.")
    target: UploadFile = Field(description="The image whose face is replaced.")


class DetectForm(Schema):
    image: UploadFile


class ProjectForm(ProjectOptions):
    image: UploadFile


class MorphForm(MorphOptions):
    start: UploadFile | str = Field(description="First frame: an image, a seed or latent JSON.")
    end: UploadFile | str = Field(description="Last frame: an image, a seed or latent JSON.")


class MorphBody(MorphOptions):
    model_config = _make_examples_config({"start": 1, "end": 2, "format": "mp4"})

    start: SeedOrLatent
    end: SeedOrLatent


class GenerateBody(GenerateOptions):
    model_config = _make_examples_config(
        {"seed": 7}, {"gender": "female", "age": [40, 50]}, {"latent": [1, 2]}
    )

    count: int = Field(
        1, ge=1, le=10_000, description="Number of faces. Several are returned as a ZIP."
    )


class EncodedPicture(Picture):
    data: str = Field(description="The base64-encoded file.")  # type: ignore[assignment]


class EncodedProjection(Projection):
    reconstruction: EncodedPicture


class Images(BaseModel):
    images: list[EncodedPicture]


class Faces(BaseModel):
    faces: list[Face]


class Models(BaseModel):
    models: list[ModelInfo]


class Health(BaseModel):
    status: Literal["live", "ready"]


class JobState(BaseModel):
    id: str
    operation: str
    state: State
    progress: float = Field(description="The completed fraction, from 0 to 1.")
    error: Problem | None


def _get_body_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    return {"schema": {key: value for key, value in schema.items() if key != "$defs"}}


# /morph accepts two content types, but FastAPI generates only one request body per route.
MORPH_OPENAPI_EXTRA = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": _get_body_schema(MorphForm),
            "application/json": _get_body_schema(MorphBody),
        },
    }
}
