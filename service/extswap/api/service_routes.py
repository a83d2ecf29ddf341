"""Routes that describe the service: model, health and metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from extswap.api.dependencies import BEARER_SCHEME
from extswap.api.schemas import Health, Models
from extswap.api.telemetry import ApiMetrics
from extswap.brokers.base import QueueStats
from extswap.errors import ExtswapError, Unavailable
from extswap.workers.backend import Backend


def create_service_router(backend: Backend, metrics: ApiMetrics) -> APIRouter:
    router = APIRouter(tags=["service"])

    @router.get("/models", name="models", dependencies=[BEARER_SCHEME])
    async def list_models() -> Models:
        """Describe the model that this service runs."""
        return Models(models=[backend.model_info])

    @router.get("/health/live", name="live")
    async def check_liveness() -> Health:
        """Return 200 while the process is running."""
        return Health(status="live")

    @router.get("/health/ready", name="ready")
    def check_readiness() -> Health:
        """Return 200 if at least one worker with this model has warmed up, and otherwise 503."""
        if not backend.broker.get_queue_stats().worker_count:
            raise Unavailable("No worker is ready.")
        return Health(status="ready")

    @router.get(
        "/metrics",
        name="prometheus",
        response_class=PlainTextResponse,
        dependencies=[BEARER_SCHEME],
    )
    def get_metrics() -> Response:
        """Return metrics in the Prometheus text format."""
        try:
            stats = backend.broker.get_queue_stats()
        except ExtswapError:
            stats = QueueStats(job_count=0, byte_count=0, worker_count=0)
        metrics.set_queue_stats(stats)
        return Response(generate_latest(backend.registry), media_type=CONTENT_TYPE_LATEST)

    return router
