"""Assembly of the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool
from starlette.formparsers import MultiPartParser

from extswap.api import job_routes, routes
from extswap.api.admission import AdmissionMiddleware
from extswap.api.jobs import JobService
from extswap.api.problems import PROBLEM_RESPONSES, add_exception_handlers
from extswap.api.service_routes import create_service_router
from extswap.api.static_files import add_playground
from extswap.api.telemetry import ApiMetrics, TelemetryMiddleware
from extswap.workers.backend import Backend


def create_app(backend: Backend) -> FastAPI:
    MultiPartParser.spool_max_size = 0  # unlimited: uploads stay in memory and never reach a disk
    jobs = JobService(backend.broker, backend.settings, backend.model_info)
    metrics = ApiMetrics(backend.registry)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        jobs.start_listening()
        backend.pool.start()
        yield
        await run_in_threadpool(backend.stop)

    app = FastAPIOffline(
        title="extswap",
        summary="Swap, generate, project and morph faces. Every image is marked as synthetic.",
        version=version("extswap"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        responses=PROBLEM_RESPONSES,
    )
    app.state.jobs = jobs
    # A route's `name`, by default that of its function, determines its public operationId.
    app.include_router(routes.router)
    app.include_router(job_routes.router)
    app.include_router(create_service_router(backend, metrics))
    add_playground(app)
    add_exception_handlers(app)
    app.add_middleware(AdmissionMiddleware, settings=backend.settings, broker=backend.broker)
    app.add_middleware(TelemetryMiddleware, metrics=metrics)  # added last, so it runs first
    return app
