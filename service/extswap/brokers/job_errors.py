"""Errors that the API, the workers and both brokers report identically."""

from extswap.errors import (
    DeadlineExceeded,
    ExtswapError,
    IdempotencyConflict,
    Overloaded,
    WorkerCrashed,
)
from extswap.settings import Settings

# A job that failed with one of these codes can be resubmitted with the same idempotency key.
TRANSIENT_ERROR_CODES = ("deadline_exceeded", "out_of_memory", "overloaded")


def make_conflict_error() -> IdempotencyConflict:
    return IdempotencyConflict(
        "Idempotency-Key was already used for a different request.", "Idempotency-Key"
    )


def make_crash_error() -> WorkerCrashed:
    return WorkerCrashed("The request crashed a worker twice and will not be retried.")


def make_deadline_error() -> DeadlineExceeded:
    return DeadlineExceeded("The request did not finish before its deadline.")


def make_internal_error() -> ExtswapError:
    return ExtswapError("Internal error. The server log has the cause under this request_id.")


def make_queue_full_error(settings: Settings) -> Overloaded:
    limits = f"{settings.max_queue_jobs} jobs, {settings.max_queue_mb:g} MB"
    return Overloaded(f"The queue is full (limits: {limits}). Retry later.")
