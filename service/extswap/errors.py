"""User-facing errors. Each has a stable `code` and an HTTP `status`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")


class ExtswapError(Exception):
    """`detail` is the message. `field` names the input that caused the error, if any."""

    code = "internal_error"
    status = 500

    def __init__(self, detail: str, field: str | None = None):
        super().__init__(detail, field)
        self.detail = detail
        self.field = field

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail


class BadBundle(ExtswapError):
    code = "bad_bundle"


class BadCheckpoint(ExtswapError):
    code = "bad_checkpoint"


class BadSetting(ExtswapError):
    code = "bad_setting"


class BadRequest(ExtswapError):
    code = "bad_request"
    status = 400


class InvalidParameter(ExtswapError):
    code = "invalid_parameter"
    status = 422


class EmptyFile(ExtswapError):
    code = "empty_file"
    status = 422


class BadImage(ExtswapError):
    code = "bad_image"
    status = 422


class UnsupportedFormat(ExtswapError):
    code = "unsupported_format"
    status = 415


class TooLarge(ExtswapError):
    code = "too_large"
    status = 413


class NoFace(ExtswapError):
    code = "no_face"
    status = 422


class ContentRefused(ExtswapError):
    code = "content_refused"
    status = 422


class WrongModel(ExtswapError):
    code = "wrong_model"
    status = 422


class ScreeningFailed(ExtswapError):
    code = "screening_failed"


class Unauthorized(ExtswapError):
    code = "unauthorized"
    status = 401


class NotFound(ExtswapError):
    code = "not_found"
    status = 404


class MethodNotAllowed(ExtswapError):
    code = "method_not_allowed"
    status = 405


class UploadStalled(ExtswapError):
    code = "upload_stalled"
    status = 408


class NotFinished(ExtswapError):
    code = "not_finished"
    status = 409


class Cancelled(ExtswapError):
    code = "cancelled"
    status = 409


class IdempotencyConflict(ExtswapError):
    code = "idempotency_conflict"
    status = 422


class RateLimited(ExtswapError):
    code = "rate_limited"
    status = 429


class Overloaded(ExtswapError):
    code = "overloaded"
    status = 429


class WorkerCrashed(ExtswapError):
    code = "worker_crashed"


class OutOfMemory(ExtswapError):
    code = "out_of_memory"
    status = 503


class Unavailable(ExtswapError):
    code = "unavailable"
    status = 503


class DeadlineExceeded(ExtswapError):
    code = "deadline_exceeded"
    status = 504


def build_error(code: str, detail: str, field: str | None = None) -> ExtswapError:
    """Reconstruct a serialized error. An unknown `code` gives the base class."""
    error_types = {error_type.code: error_type for error_type in ExtswapError.__subclasses__()}
    return error_types.get(code, ExtswapError)(detail, field)


def convert_validation_error(error_details: Mapping[str, Any]) -> InvalidParameter:
    """Convert one pydantic error. The input value is omitted, as it may be an upload."""
    names = [part for part in error_details["loc"] if isinstance(part, str)]
    names = [name for name in names if name not in ("body", "header", "path")]
    return InvalidParameter(f"{error_details['msg']}.", names[0] if names else None)


def validate_input(validate: Callable[[Any], Value], value: Any) -> Value:
    """Return `validate(value)`, and raise its first pydantic error as `InvalidParameter`."""
    from pydantic import ValidationError  # imported lazily, to keep `extswap --help` fast

    try:
        return validate(value)
    except ValidationError as error:
        raise convert_validation_error(error.errors()[0]) from None
