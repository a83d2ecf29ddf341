"""Submitting requests to the broker and retrieving their results."""

import asyncio
import hashlib
import secrets
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from extswap.api.responses import build_result_response
from extswap.brokers.base import Broker, Job, JobStatus
from extswap.brokers.serialization import deserialize_results, serialize_message
from extswap.errors import Cancelled, ExtswapError, NotFinished, NotFound, Unavailable
from extswap.images.decode import open_image
from extswap.schemas.model_info import ModelInfo
from extswap.schemas.requests import Request
from extswap.schemas.results import Result
from extswap.settings import Settings

POLL_INTERVAL_S = 1.0  # a fallback, because the broker's end notifications can be lost
JOB_NOT_FOUND_MESSAGE = "The job does not exist or has expired."


@dataclass(frozen=True)
class RequestContext:
    """The caller's identity and the HTTP headers that control how a request is processed."""

    owner: str
    request_id: str
    accept: str
    is_async: bool
    idempotency_key: str | None


class JobService:
    """Synchronous methods block on the broker, so handlers call them in the thread pool."""

    def __init__(self, broker: Broker, settings: Settings, model_info: ModelInfo):
        self._broker = broker
        self._settings = settings
        self._model_info = model_info
        self._waiters: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._recently_ended_ids = deque[str](maxlen=256)  # a job can end before it has a waiter

    def start_listening(self) -> None:
        """Forward the broker's end notifications to the running event loop."""
        loop = asyncio.get_running_loop()

        def handle_job_end(job_id: str) -> None:
            loop.call_soon_threadsafe(self._notify_waiters, job_id)

        self._broker.add_end_listener(handle_job_end)

    def submit_request(self, request: Request, context: RequestContext) -> str:
        """Return the job id. Image headers are validated first, so a bad file is never queued."""
        settings = self._settings
        limits = settings.image_limits
        images = [open_image(data, name, limits) for name, data in request.uploads.items()]
        idempotency_key = request_digest = ""
        if context.idempotency_key:
            scoped_key = f"{context.owner}:{context.idempotency_key}"
            idempotency_key = hashlib.sha256(scoped_key.encode()).hexdigest()
            # Computed before `resolve_defaults`, which may choose a random seed.
            request_digest = hashlib.sha256(serialize_message(request)).hexdigest()
        request = request.resolve_defaults(self._model_info)
        job = Job(
            id=secrets.token_hex(16),
            owner=context.owner,
            request_id=context.request_id,
            operation=request.operation,
            payload=serialize_message(request),
            timeout_s=settings.job_timeout_s if context.is_async else settings.request_timeout_s,
            slice_count=request.slice_count,
            megapixels=sum(image.width * image.height for image in images) / 1e6,
            idempotency_key=idempotency_key,
            request_digest=request_digest,
        )
        return self._broker.submit_job(job)

    def get_status(self, job_id: str, context: RequestContext) -> JobStatus:
        """Another owner's job is indistinguishable from a job that does not exist."""
        status = self._broker.get_status(job_id)
        if status is None or status.owner != context.owner:
            raise NotFound(JOB_NOT_FOUND_MESSAGE)
        return status

    def get_result(self, job_id: str, status: JobStatus) -> Result:
        """Return the job's result, or raise its error."""
        if status.error:  # raise a copy: the stored error must not accumulate tracebacks
            raise type(status.error)(status.error.detail, status.error.field)
        if not status.has_ended:
            raise NotFinished(f"The job is still {status.state}.")
        if not (payloads := self._broker.get_results(job_id)):
            raise NotFound(JOB_NOT_FOUND_MESSAGE)
        return deserialize_results(payloads)

    def cancel_or_delete_job(self, job_id: str, context: RequestContext) -> None:
        if self.get_status(job_id, context).has_ended:
            self._broker.delete_job(job_id)
        else:
            self._broker.abort_job(job_id, Cancelled("The job was cancelled."))

    def discard_job(self, job_id: str, context: RequestContext) -> None:
        """Delete a synchronous request's job, unless a retry can fetch it by idempotency key."""
        if not context.idempotency_key:
            with suppress(ExtswapError):  # if the broker is unreachable, the job expires later
                self._broker.delete_job(job_id)

    async def wait_for_response(self, job_id: str, context: RequestContext) -> Response:
        """Wait until the job ends, which `Broker.sweep_expired` enforces. Discard it on success."""
        ended = asyncio.Event()
        self._waiters[job_id].add(ended)
        if context.idempotency_key or job_id in self._recently_ended_ids:
            ended.set()
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_INTERVAL_S):
                        await ended.wait()
                ended.clear()
                if response := await run_in_threadpool(self._poll_response, job_id, context):
                    return response
        finally:
            self._waiters[job_id].discard(ended)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    def _notify_waiters(self, job_id: str) -> None:
        self._recently_ended_ids.append(job_id)
        for event in self._waiters.get(job_id, ()):
            event.set()

    def _poll_response(self, job_id: str, context: RequestContext) -> Response | None:
        if not (status := self._broker.get_status(job_id)):
            raise Unavailable("The queue lost the request, possibly in a restart. Send it again.")
        if not status.has_ended:
            return None
        response = build_result_response(self.get_result(job_id, status), context.accept)
        self.discard_job(job_id, context)
        return response
