"""The interface between API replicas and workers.

A job consists of one or more slices. It is enqueued, claimed as a task, and enqueued again for
each further slice. A task is leased to one consumer, and only the current lease can complete it,
so a job that runs twice still has one result.

When a worker dies, its tasks are requeued with `needs_isolation`. Such a task runs alone in its
worker, and fails if that worker dies too. A request that crashes workers therefore fails without
failing the other requests of its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from extswap.errors import ExtswapError

State = Literal["queued", "running", "done", "failed", "cancelled"]

HEARTBEAT_TTL_S = 8.0  # a worker with no heartbeat for this long is considered dead
RATE_WINDOW_S = 60


@dataclass(frozen=True)
class Job:
    id: str
    owner: str
    request_id: str
    operation: str
    payload: bytes  # the serialized request, including its uploads
    timeout_s: float
    slice_count: int = 1
    megapixels: float = 0.0  # of all uploads together
    idempotency_key: str = ""  # already scoped to the owner
    request_digest: str = ""  # detects reuse of `idempotency_key` for a different request


@dataclass(frozen=True)
class Task:
    """One slice of a job, leased to a consumer."""

    job_id: str
    lease: str
    request_id: str
    operation: str
    payload: bytes
    slice_index: int
    slice_count: int
    resume_state: bytes  # output of the previous slice
    megapixels: float
    needs_isolation: bool
    queue_wait_s: float


@dataclass(frozen=True)
class JobStatus:
    state: State
    owner: str
    operation: str
    slice_count: int
    completed_slice_count: int
    error: ExtswapError | None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


@dataclass(frozen=True)
class QueueStats:
    job_count: int  # queued or running
    byte_count: int  # uploads and uncollected results
    worker_count: int  # warmed up, with the same model


class Broker(Protocol):
    """Thread-safe and blocking. Every method raises `Unavailable` if the store is unreachable."""

    # Called by the API

    def submit_job(self, job: Job) -> str:
        """Enqueue `job` and return its id, or the id of the job that has its idempotency key.

        Raises `Overloaded` or `IdempotencyConflict`.
        """

    def get_status(self, job_id: str) -> JobStatus | None: ...

    def get_results(self, job_id: str) -> list[bytes]:
        """Return the serialized result of each completed slice."""

    def abort_job(self, job_id: str, error: ExtswapError) -> None:
        """End a queued or running job with `error`, and discard its payload."""

    def delete_job(self, job_id: str) -> None:
        """Delete all data of a job, in any state."""

    def add_end_listener(self, listener: Callable[[str], None]) -> None:
        """Call `listener(job_id)`, from any thread, when a job ends. Delivery is best effort."""

    def get_queue_stats(self) -> QueueStats: ...

    def count_request(self, owner: str) -> tuple[int, float]:
        """Increment `owner`'s rate counter. Return it and the seconds until its window resets."""

    # Called by workers

    def claim_tasks(self, consumer: str, max_count: int, timeout_s: float) -> list[Task]:
        """Lease up to `max_count` tasks, waiting at most `timeout_s` for the first.

        `consumer` has the form `<worker name>/<thread index>`.
        """

    def mark_running_isolated(self, task: Task) -> None:
        """Record that `task` now runs alone, so that a crash of its worker fails it."""

    def complete_task(
        self, task: Task, outcome: bytes | ExtswapError, resume_state: bytes = b""
    ) -> None:
        """Store a slice's result or error. Does nothing if the lease is no longer current.

        `resume_state` is passed to the next slice and has about the same size after every slice.
        The first of several slices reserves queue memory for all, or ends the job as overloaded.
        """

    def release_tasks(self, consumer: str) -> None:
        """Requeue the tasks leased to `consumer` without setting `needs_isolation`."""

    # Called by the worker pool

    def record_heartbeat(self, worker_name: str) -> None: ...

    def remove_worker(self, worker_name: str) -> None:
        """Unregister a worker that has exited, and recover its tasks."""

    def sweep_expired(self) -> None:
        """End overdue jobs, delete expired results and remove workers with no recent heartbeat."""

    def close(self) -> None: ...
