"""The broker and worker pool of one process, constructed from the settings."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from extswap.brokers.base import Broker
from extswap.brokers.ipc import connect_to_broker, start_broker_server
from extswap.brokers.local import LocalBroker
from extswap.brokers.redis import RedisBroker
from extswap.bundles.catalog import find_bundle, get_model_info
from extswap.errors import BadSetting, ExtswapError, Unavailable
from extswap.runtime.process import configure_server_process
from extswap.settings import Settings
from extswap.workers.entrypoint import run_worker_process
from extswap.workers.metrics import WorkerMetrics
from extswap.workers.metrics_server import start_metrics_server
from extswap.workers.pool import WorkerPool

DRAIN_POLL_INTERVAL_S = 0.05

log = structlog.get_logger()


def _create_broker(settings: Settings, fingerprint: str) -> tuple[Broker, Callable[[], Broker]]:
    """Return the broker, and a picklable function that connects a worker process to it."""
    if settings.redis_url:
        connect = partial(RedisBroker, settings.redis_url.get_secret_value(), fingerprint, settings)
        redis_broker = connect()
        with suppress(Unavailable):  # Redis may start later, and every submission checks again
            redis_broker.check_persistence_disabled(BadSetting)
        return redis_broker, connect
    if settings.workers == 0:
        raise BadSetting(
            "workers must be at least 1 unless EXTSWAP_REDIS_URL is set, got 0.", "EXTSWAP_WORKERS"
        )
    local_broker = LocalBroker(settings)
    return local_broker, partial(connect_to_broker, start_broker_server(local_broker))


class Backend:
    """If workers cannot start, the pool's thread sets `fatal_error` and calls `request_stop`."""

    def __init__(self, settings: Settings, request_stop: Callable[[], None]):
        self.settings = settings
        self.model_info = get_model_info(find_bundle(settings.model, settings.models_dir))
        self.fatal_error: ExtswapError | None = None
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def handle_fatal_error(error: ExtswapError) -> None:
            self.fatal_error = error
            request_stop()

        fingerprint = self.model_info.fingerprint
        self.broker, connect_broker = _create_broker(settings, fingerprint)
        worker_main = partial(run_worker_process, settings, fingerprint, connect_broker)
        metrics = WorkerMetrics(self.registry)
        self.pool = WorkerPool(settings, self.broker, worker_main, metrics, handle_fatal_error)

    def stop(self) -> None:
        """Drain every job of a local queue, or only the claimed tasks of a Redis queue."""
        deadline = time.monotonic() + self.settings.drain_timeout_s
        if isinstance(self.broker, LocalBroker):
            while (
                self.broker.get_queue_stats().job_count
                and not self.fatal_error
                and time.monotonic() < deadline
            ):
                time.sleep(DRAIN_POLL_INTERVAL_S)
        self.pool.stop(max(0, deadline - time.monotonic()))
        self.broker.close()


def run_standalone_workers(settings: Settings) -> None:
    """Process a Redis queue, without the API, until SIGTERM or SIGINT."""
    if not settings.redis_url:
        raise BadSetting("A standalone worker requires a Redis URL.", "EXTSWAP_REDIS_URL")
    configure_server_process()
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_requested.set())
    backend = Backend(settings, stop_requested.set)
    port = start_metrics_server(settings, backend.registry, backend.pool.is_ready)
    log.info("metrics_listening", host=settings.host, port=port)
    backend.pool.start()
    stop_requested.wait()
    backend.stop()
    if backend.fatal_error:
        raise backend.fatal_error
