"""Messages from a worker process to its pool."""

from collections.abc import Callable
from dataclasses import dataclass

from extswap.errors import ExtswapError


@dataclass(frozen=True)
class DeadlineRenewed:
    """The pool kills the worker unless this thread renews its deadline again within `timeout_s`."""

    thread_index: int
    timeout_s: float


@dataclass(frozen=True)
class StageTimings:
    timings: list[tuple[str, float]]  # (stage name, seconds)


@dataclass(frozen=True)
class BatchCompleted:
    operation: str
    queue_waits_s: list[float]  # one per task
    gpu_memory_bytes: int


WorkerEvent = (
    DeadlineRenewed | StageTimings | BatchCompleted | ExtswapError
)  # an error ends start-up
EventSender = Callable[[WorkerEvent], None]
