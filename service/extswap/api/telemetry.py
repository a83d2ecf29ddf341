"""The request id, log line and metrics of every request. None contains request data."""

import re
import secrets
import time

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from extswap.api.admission import MAX_FILE_COUNTS
from extswap.api.problems import build_problem_response
from extswap.brokers.base import QueueStats
from extswap.brokers.job_errors import make_internal_error
from extswap.workers.metrics import LATENCY_BUCKETS_S

REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9_.-]{1,64}")
STATIC_ROUTES = {*MAX_FILE_COUNTS, "/models"}  # used as labels even if rejected before routing
UNLOGGED_ROUTES = {"/health/live", "/health/ready", "/metrics"}

log = structlog.get_logger()


class ApiMetrics:
    def __init__(self, registry: CollectorRegistry):
        self.requests = Counter(
            "extswap_requests", "HTTP requests.", ["route", "status"], registry=registry
        )
        self.latency = Histogram(
            "extswap_request_seconds",
            "HTTP request latency.",
            ["route"],
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.errors = Counter(
            "extswap_refusals", "Error responses by error code.", ["code"], registry=registry
        )
        self._job_count = Gauge("extswap_queue_depth", "Queued or running jobs.", registry=registry)
        self._byte_count = Gauge(
            "extswap_queue_bytes", "Size of stored uploads and results.", registry=registry
        )
        self._worker_count = Gauge("extswap_workers_ready", "Warmed-up workers.", registry=registry)

    def set_queue_stats(self, stats: QueueStats) -> None:
        self._job_count.set(stats.job_count)
        self._byte_count.set(stats.byte_count)
        self._worker_count.set(stats.worker_count)


class TelemetryMiddleware:
    """Also sets the common response headers, and converts unhandled exceptions to status 500."""

    def __init__(self, app: ASGIApp, metrics: ApiMetrics):
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = secrets.token_hex(8)
        scope.setdefault("state", {})["request_id"] = request_id
        started_at, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-ID"] = request_id
                headers["Cache-Control"] = "no-store"
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("request_failed", request_id=request_id)
            if not status:  # the response has not started
                response = build_problem_response(scope, make_internal_error())
                await response(scope, receive, send_with_headers)
        return self._record_request(scope, status, time.perf_counter() - started_at)

    def _record_request(self, scope: Scope, status: int, duration_s: float) -> None:
        fallback_route = scope["path"] if scope["path"] in STATIC_ROUTES else "other"
        route = getattr(scope.get("route"), "path", fallback_route)
        self._metrics.requests.labels(route, status).inc()
        self._metrics.latency.labels(route).observe(duration_s)
        if route in UNLOGGED_ROUTES:
            return
        if error_code := scope["state"].get("error_code"):
            self._metrics.errors.labels(error_code).inc()
        log.info(
            "request",
            request_id=scope["state"]["request_id"],
            route=route,
            status=status,
            code=error_code,
            ms=round(1000 * duration_s, 1),
        )
