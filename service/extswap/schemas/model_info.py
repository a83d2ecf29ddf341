"""The description of a model, as `/models` returns it."""

from pydantic import BaseModel, Field


class ModelInfo(BaseModel):
    name: str
    fingerprint: str
    generator_fingerprint: str = Field(description="The `model` that its latents are tagged with.")
    licence: str
    resolution: int
    networks: list[str]
    borrowed: list[str] = Field(description="Those of the networks that are the starter's.")
