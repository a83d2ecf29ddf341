"""The default broker: a queue in the API process's memory.

redis.lua implements the same state transitions under the same names.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from extswap.brokers.base import (
    HEARTBEAT_TTL_S,
    RATE_WINDOW_S,
    Job,
    JobStatus,
    QueueStats,
    State,
    Task,
)
from extswap.brokers.job_errors import (
    TRANSIENT_ERROR_CODES,
    make_conflict_error,
    make_crash_error,
    make_deadline_error,
    make_queue_full_error,
)
from extswap.errors import Cancelled, ExtswapError
from extswap.settings import Settings


@dataclass
class JobRecord:
    job: Job
    due_at: float  # the deadline while the job is active, then the expiry of its result
    state: State = "queued"
    enqueued_at: float = field(default_factory=time.monotonic)
    results: list[bytes] = field(default_factory=list)
    resume_state: bytes = b""
    reserved_bytes: int = 0
    error: ExtswapError | None = None
    consumer: str = ""
    lease: str = ""  # empty unless a consumer holds the job
    needs_isolation: bool = False
    running_isolated: bool = False

    def to_task(self) -> Task:
        return Task(
            job_id=self.job.id,
            lease=self.lease,
            request_id=self.job.request_id,
            operation=self.job.operation,
            payload=self.job.payload,
            slice_index=len(self.results),
            slice_count=self.job.slice_count,
            resume_state=self.resume_state,
            megapixels=self.job.megapixels,
            needs_isolation=self.needs_isolation,
            queue_wait_s=time.monotonic() - self.enqueued_at,
        )

    def to_status(self) -> JobStatus:
        job = self.job
        return JobStatus(
            self.state, job.owner, job.operation, job.slice_count, len(self.results), self.error
        )


class LocalBroker:
    """Implements `Broker`. Private methods require the caller to hold `_condition`."""

    def __init__(self, settings: Settings):
        self._settings = settings
        self._condition = threading.Condition()  # reentrant; notified when a job is enqueued
        self._records: dict[str, JobRecord] = {}
        self._active_records: dict[str, JobRecord] = {}  # queued or running
        self._queued_ids: deque[str] = deque()
        self._reserved_bytes = 0
        self._job_ids_by_key: dict[str, str] = {}
        self._worker_expiries: dict[str, float] = {}
        self._rate_windows: dict[str, tuple[int, float]] = {}  # owner -> (count, reset time)
        self._lease_counter = itertools.count()
        self._end_listeners: list[Callable[[str], None]] = []

    def submit_job(self, job: Job) -> str:
        with self._condition:
            if existing_id := self._job_ids_by_key.get(job.idempotency_key):
                existing = self._records[existing_id]
                if existing.job.request_digest != job.request_digest:
                    raise make_conflict_error()
                if not (existing.error and existing.error.code in TRANSIENT_ERROR_CODES):
                    return existing_id
                self.delete_job(existing_id)
            if (
                len(self._active_records) >= self._settings.max_queue_jobs
                or self._reserved_bytes + len(job.payload) > self._settings.max_queue_bytes
            ):
                raise make_queue_full_error(self._settings)
            record = JobRecord(job, due_at=time.monotonic() + job.timeout_s)
            self._records[job.id] = self._active_records[job.id] = record
            if job.idempotency_key:
                self._job_ids_by_key[job.idempotency_key] = job.id
            self._set_reserved_bytes(record, len(job.payload))
            self._enqueue_job(record)
            return job.id

    def get_status(self, job_id: str) -> JobStatus | None:
        with self._condition:
            return record.to_status() if (record := self._records.get(job_id)) else None

    def get_results(self, job_id: str) -> list[bytes]:
        with self._condition:
            return list(record.results) if (record := self._records.get(job_id)) else []

    def abort_job(self, job_id: str, error: ExtswapError) -> None:
        with self._condition:
            if record := self._active_records.get(job_id):
                self._end_job(record, error)

    def delete_job(self, job_id: str) -> None:
        with self._condition:
            self.abort_job(job_id, Cancelled("The job was deleted."))
            if record := self._records.pop(job_id, None):
                self._set_reserved_bytes(record, 0)
                self._job_ids_by_key.pop(record.job.idempotency_key, None)

    def add_end_listener(self, listener: Callable[[str], None]) -> None:
        self._end_listeners.append(listener)

    def get_queue_stats(self) -> QueueStats:
        with self._condition:
            return QueueStats(
                len(self._active_records), self._reserved_bytes, len(self._worker_expiries)
            )

    def count_request(self, owner: str) -> tuple[int, float]:
        with self._condition:
            now = time.monotonic()
            count, resets_at = self._rate_windows.get(owner, (0, now))
            if resets_at <= now:
                count, resets_at = 0, now + RATE_WINDOW_S
            self._rate_windows[owner] = count + 1, resets_at
            return count + 1, resets_at - now

    def claim_tasks(self, consumer: str, max_count: int, timeout_s: float) -> list[Task]:
        with self._condition:
            self._condition.wait_for(lambda: self._queued_ids, timeout_s)
            count = min(max_count, len(self._queued_ids))
            return [self._start_task(self._queued_ids.popleft(), consumer) for _ in range(count)]

    def mark_running_isolated(self, task: Task) -> None:
        with self._condition:
            if record := self._get_leased_record(task):
                record.running_isolated = True

    def complete_task(
        self, task: Task, outcome: bytes | ExtswapError, resume_state: bytes = b""
    ) -> None:
        with self._condition:
            if not (record := self._get_leased_record(task)):
                return
            if isinstance(outcome, ExtswapError):
                self._end_job(record, outcome)
            else:
                self._store_result(record, outcome, resume_state)

    def release_tasks(self, consumer: str) -> None:
        with self._condition:
            for record in self._active_records.values():
                if record.consumer == consumer:
                    self._enqueue_job(record)

    def record_heartbeat(self, worker_name: str) -> None:
        with self._condition:
            self._worker_expiries[worker_name] = time.monotonic() + HEARTBEAT_TTL_S

    def remove_worker(self, worker_name: str) -> None:
        with self._condition:
            self._worker_expiries.pop(worker_name, None)
            self.sweep_expired()

    def sweep_expired(self) -> None:
        with self._condition:
            now = time.monotonic()
            self._worker_expiries = {
                name: expiry for name, expiry in self._worker_expiries.items() if expiry > now
            }
            for job_id, record in list(self._records.items()):
                worker_name = record.consumer.partition("/")[0]
                if record.due_at <= now and job_id in self._active_records:
                    self._end_job(record, make_deadline_error())
                elif record.due_at <= now:
                    self.delete_job(job_id)
                elif record.lease and worker_name not in self._worker_expiries:
                    self._recover_job(record)

    def close(self) -> None:
        self._end_listeners.clear()

    def _get_leased_record(self, task: Task) -> JobRecord | None:
        record = self._active_records.get(task.job_id)
        return record if record and record.lease == task.lease else None

    def _set_reserved_bytes(self, record: JobRecord, byte_count: int) -> None:
        self._reserved_bytes += byte_count - record.reserved_bytes
        record.reserved_bytes = byte_count

    # State transitions

    def _enqueue_job(self, record: JobRecord) -> None:
        record.state = "running" if record.results else "queued"
        record.enqueued_at = time.monotonic()
        record.consumer = record.lease = ""
        record.running_isolated = False
        self._queued_ids.append(record.job.id)
        self._condition.notify()

    def _start_task(self, job_id: str, consumer: str) -> Task:
        record = self._active_records[job_id]
        record.state = "running"
        record.consumer = consumer
        record.lease = str(next(self._lease_counter))
        return record.to_task()

    def _store_result(self, record: JobRecord, result: bytes, resume_state: bytes) -> None:
        record.results.append(result)
        record.resume_state = resume_state
        record.needs_isolation = False
        is_first_slice = len(record.results) == 1
        if is_first_slice:
            estimated_bytes = len(resume_state) + len(result) * record.job.slice_count
            self._set_reserved_bytes(record, record.reserved_bytes + estimated_bytes)
        if len(record.results) == record.job.slice_count:
            self._end_job(record, None)
        elif is_first_slice and self._reserved_bytes > self._settings.max_queue_bytes:
            self._end_job(record, make_queue_full_error(self._settings))
        else:
            self._enqueue_job(record)

    def _recover_job(self, record: JobRecord) -> None:
        """Handle a job whose worker died."""
        if record.running_isolated:
            self._end_job(record, make_crash_error())
        else:
            record.needs_isolation = True
            self._enqueue_job(record)

    def _end_job(self, record: JobRecord, error: ExtswapError | None) -> None:
        if not record.lease:
            self._queued_ids.remove(record.job.id)
        del self._active_records[record.job.id]
        if error:
            record.results.clear()
            record.state = "cancelled" if isinstance(error, Cancelled) else "failed"
        else:
            record.state = "done"
        self._set_reserved_bytes(record, sum(map(len, record.results)))
        record.job = replace(record.job, payload=b"")
        record.error, record.lease, record.resume_state = error, "", b""
        record.due_at = time.monotonic() + self._settings.result_ttl_s
        for listener in self._end_listeners:
            listener(record.job.id)
