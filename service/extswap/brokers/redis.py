"""A broker on Redis Streams, shared by several API replicas and workers.

redis.lua implements the state transitions, and documents the keys and the stored field names.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

import redis

from extswap.brokers.base import HEARTBEAT_TTL_S, RATE_WINDOW_S, Job, JobStatus, QueueStats, Task
from extswap.brokers.job_errors import (
    TRANSIENT_ERROR_CODES,
    make_conflict_error,
    make_crash_error,
    make_deadline_error,
    make_queue_full_error,
)
from extswap.errors import BadSetting, ExtswapError, Unavailable, build_error
from extswap.settings import Settings

SOCKET_TIMEOUT_S = 3.0
LISTENER_POLL_INTERVAL_S = 0.5
CONSUMER_GROUP = "workers"
URL_VARIABLE = "EXTSWAP_REDIS_URL"
STATUS_FIELDS = ("state", "owner", "operation", "slices", "done", "error")
TASK_FIELDS = (
    "request_id",
    "operation",
    "payload",
    "done",
    "slices",
    "carry",
    "megapixels",
    "suspect",
)


def _serialize_error(error: ExtswapError) -> str:
    return json.dumps([error.code, error.detail, error.field])


def _serialize_script_settings(settings: Settings) -> str:
    return json.dumps(
        {
            "max_queue_jobs": settings.max_queue_jobs,
            "max_queue_bytes": settings.max_queue_bytes,
            "result_ttl_ms": round(1000 * settings.result_ttl_s),
            "heartbeat_ttl_ms": round(1000 * HEARTBEAT_TTL_S),
            "rate_window_ms": 1000 * RATE_WINDOW_S,
            "crash_error": _serialize_error(make_crash_error()),
            "deadline_error": _serialize_error(make_deadline_error()),
            "queue_full_error": _serialize_error(make_queue_full_error(settings)),
            "transient_error_codes": dict.fromkeys(TRANSIENT_ERROR_CODES, True),
        }
    )


@contextmanager
def _translate_redis_errors() -> Iterator[None]:
    try:
        yield
    except redis.AuthenticationError:
        raise BadSetting("Redis rejected the user name or password.", URL_VARIABLE) from None
    except redis.RedisError as error:
        # Only the exception type is reported: the message may name hosts or quote a command.
        raise Unavailable(f"The queue is unreachable ({type(error).__name__}).") from None


class RedisBroker:
    """Implements `Broker`. Each model fingerprint has its own stream, and so its own workers."""

    def __init__(self, url: str, fingerprint: str, settings: Settings):
        try:
            self._redis: Any = redis.Redis.from_url(
                url, socket_timeout=SOCKET_TIMEOUT_S, socket_connect_timeout=SOCKET_TIMEOUT_S
            )
        except ValueError as error:
            raise BadSetting(f"{error}.", URL_VARIABLE) from None
        source = files("extswap.brokers").joinpath("redis.lua").read_text("utf-8")
        self._script = self._redis.register_script(source)
        self._script_settings = _serialize_script_settings(settings)
        self._stream_key = f"extswap:queue:{fingerprint}"
        self._settings = settings
        self._closed = threading.Event()

    def check_persistence_disabled(self, error_type: type[ExtswapError] = Unavailable) -> None:
        """Raise `error_type` if Redis may write uploads to disk, as it does by default."""
        if self._settings.redis_may_persist:
            return
        config = {}
        with _translate_redis_errors(), suppress(redis.ResponseError):  # CONFIG may be disabled
            pipeline = self._redis.pipeline(transaction=False)
            save, appendonly = pipeline.config_get("save").config_get("appendonly").execute()
            config = save | appendonly
        if config != {"save": "", "appendonly": "no"}:
            raise error_type(
                "Redis is configured to write uploads to disk, or does not allow CONFIG GET. "
                "Start it with --save '' --appendonly no, or set EXTSWAP_REDIS_MAY_PERSIST=true.",
                URL_VARIABLE,
            )

    def submit_job(self, job: Job) -> str:
        self.check_persistence_disabled()
        fields = {
            "owner": job.owner,
            "request_id": job.request_id,
            "operation": job.operation,
            "slices": job.slice_count,
            "megapixels": job.megapixels,
        }
        response = self._run_script(
            "submit_job",
            job.id,
            job.idempotency_key and f"extswap:key:{job.idempotency_key}",
            job.request_digest,
            round(1000 * job.timeout_s),
            job.payload,
            *(item for pair in fields.items() for item in pair),
        )
        if response == b"conflict":
            raise make_conflict_error()
        if response == b"full":
            raise make_queue_full_error(self._settings)
        return response.decode()

    def get_status(self, job_id: str) -> JobStatus | None:
        with _translate_redis_errors():
            values = self._redis.hmget(f"extswap:job:{job_id}", STATUS_FIELDS)
        fields = dict(zip(STATUS_FIELDS, values, strict=True))
        if not fields["state"]:
            return None
        return JobStatus(
            state=fields["state"].decode(),
            owner=fields["owner"].decode(),
            operation=fields["operation"].decode(),
            slice_count=int(fields["slices"]),
            completed_slice_count=int(fields["done"]),
            error=build_error(*json.loads(fields["error"])) if fields["error"] else None,
        )

    def get_results(self, job_id: str) -> list[bytes]:
        with _translate_redis_errors():
            fields = self._redis.hgetall(f"extswap:job:{job_id}")
        return [fields[b"result:%d" % index] for index in range(int(fields.get(b"done", 0)))]

    def abort_job(self, job_id: str, error: ExtswapError) -> None:
        self._run_script("abort_job", job_id, _serialize_error(error))

    def delete_job(self, job_id: str) -> None:
        self._run_script("delete_job", job_id)

    def add_end_listener(self, listener: Callable[[str], None]) -> None:
        threading.Thread(
            target=self._forward_end_messages, args=[listener], name="redis-listener", daemon=True
        ).start()

    def get_queue_stats(self) -> QueueStats:
        self.check_persistence_disabled()
        return QueueStats(*self._run_script("get_queue_stats"))

    def count_request(self, owner: str) -> tuple[int, float]:
        count, remaining_ms = self._run_script("count_request", owner)
        return count, remaining_ms / 1000

    def claim_tasks(self, consumer: str, max_count: int, timeout_s: float) -> list[Task]:
        block_ms = round(1000 * timeout_s) or None  # 0 would block indefinitely
        with _translate_redis_errors():
            streams = self._redis.xreadgroup(
                CONSUMER_GROUP, consumer, {self._stream_key: ">"}, max_count, block_ms
            )
        entries = streams[0][1] if streams else []
        tasks = (self._start_task(entry[b"job"].decode(), id.decode()) for id, entry in entries)
        return [task for task in tasks if task]

    def mark_running_isolated(self, task: Task) -> None:
        self._run_script("mark_running_isolated", task.job_id, task.lease)

    def complete_task(
        self, task: Task, outcome: bytes | ExtswapError, resume_state: bytes = b""
    ) -> None:
        if isinstance(outcome, ExtswapError):
            self._run_script("complete_task", task.job_id, task.lease, _serialize_error(outcome))
        else:
            self._run_script("complete_task", task.job_id, task.lease, "", outcome, resume_state)

    def release_tasks(self, consumer: str) -> None:
        self._run_script("release_tasks", consumer)

    def record_heartbeat(self, worker_name: str) -> None:
        self._run_script("record_heartbeat", worker_name)

    def remove_worker(self, worker_name: str) -> None:
        self._run_script("remove_worker", worker_name)

    def sweep_expired(self) -> None:
        self._run_script("sweep_expired")

    def close(self) -> None:
        self._closed.set()

    def _run_script(self, operation: str, *arguments: Any) -> Any:
        with _translate_redis_errors():
            return self._script(
                args=[operation, self._stream_key, self._script_settings, *arguments]
            )

    def _start_task(self, job_id: str, lease: str) -> Task | None:
        """Return None if the job ended or was requeued after its stream entry was read."""
        if not (response := self._run_script("start_task", job_id, lease, *TASK_FIELDS)):
            return None
        now_ms, *values = response
        fields = dict(zip(TASK_FIELDS, values, strict=True))
        enqueued_at_ms = int(lease.partition("-")[0])  # an entry id is `<time>-<sequence>`
        return Task(
            job_id=job_id,
            lease=lease,
            request_id=fields["request_id"].decode(),
            operation=fields["operation"].decode(),
            payload=fields["payload"],
            slice_index=int(fields["done"]),
            slice_count=int(fields["slices"]),
            resume_state=fields["carry"] or b"",
            megapixels=float(fields["megapixels"]),
            needs_isolation=bool(fields["suspect"]),
            queue_wait_s=(now_ms - enqueued_at_ms) / 1000,
        )

    def _forward_end_messages(self, listener: Callable[[str], None]) -> None:
        """Subscribe until `close` is called, reconnecting after errors."""
        while not self._closed.is_set():
            with suppress(redis.RedisError), self._redis.pubsub() as subscription:
                subscription.subscribe("extswap:ended")
                while not self._closed.is_set():
                    message = subscription.get_message(
                        ignore_subscribe_messages=True, timeout=LISTENER_POLL_INTERVAL_S
                    )
                    if message and not self._closed.is_set():
                        listener(message["data"].decode())
            self._closed.wait(LISTENER_POLL_INTERVAL_S)
