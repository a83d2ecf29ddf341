"""Operator settings, read from `EXTSWAP_*` environment variables. Requests cannot change them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from extswap.errors import BadSetting
from extswap.images.limits import MEGABYTE, ImageLimits


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


CommaSeparated = BeforeValidator(_split_commas)
Device = Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]


class Settings(BaseSettings):
    """docs/settings.md documents each field."""

    model_config = SettingsConfigDict(env_prefix="EXTSWAP_", env_ignore_empty=True, frozen=True)

    # Models
    model: str = "starter"
    models_dir: Path = Path("~/.cache/extswap")
    devices: Annotated[list[Device], NoDecode, CommaSeparated] = []
    detector_model: FilePath | None = None
    landmarks: Literal["bundle", "fan"] = "bundle"

    # Limits on input
    max_file_mb: PositiveFloat = ImageLimits.max_file_mb
    max_megapixels: PositiveFloat = ImageLimits.max_megapixels
    max_faces: PositiveInt = 64

    # Screening and marking
    min_age_years: NonNegativeFloat = 13
    explicit_threshold: Annotated[float, Field(ge=0, le=1)] = 0.6
    c2pa_certificate: FilePath | None = None
    c2pa_key: FilePath | None = None
    c2pa_algorithm: Literal["es256", "es384", "es512", "ps256", "ps384", "ps512", "ed25519"] = (
        "es256"
    )

    # Access
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    api_keys: Annotated[list[SecretStr], NoDecode, CommaSeparated] = []
    behind_gateway: bool = False
    requests_per_minute: PositiveInt = 1200

    # Workers and their queue
    workers: NonNegativeInt | None = None
    worker_metrics_port: Annotated[int, Field(ge=0, le=65535)] = 9400
    redis_url: SecretStr | None = None
    redis_may_persist: bool = False
    max_batch_size: PositiveInt = 8
    max_batch_wait_ms: NonNegativeFloat = 5
    max_queue_jobs: PositiveInt = 128
    max_queue_mb: PositiveFloat = 1024
    request_timeout_s: PositiveFloat = 60
    job_timeout_s: PositiveFloat = 3600
    result_ttl_s: PositiveFloat = 600
    hang_timeout_s: PositiveFloat = 8
    drain_timeout_s: NonNegativeFloat = 60

    @property
    def image_limits(self) -> ImageLimits:
        return ImageLimits(self.max_file_mb, self.max_megapixels)

    @property
    def max_file_bytes(self) -> int:
        return self.image_limits.max_file_bytes

    @property
    def max_queue_bytes(self) -> int:
        return int(self.max_queue_mb * MEGABYTE)

    @model_validator(mode="after")
    def _check_c2pa_key_pair(self) -> Self:
        if (self.c2pa_certificate is None) != (self.c2pa_key is None):
            raise ValueError("set both EXTSWAP_C2PA_CERTIFICATE and EXTSWAP_C2PA_KEY, or neither")
        return self


def load_settings(**overrides: Any) -> Settings:
    """Read the settings from the environment, and apply the overrides that are not None."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        first_error = error.errors()[0]
        variable = f"EXTSWAP_{first_error['loc'][0]}".upper() if first_error["loc"] else None
        raise BadSetting(f"{first_error['msg']}.", variable) from None
