"""The Prometheus series that the pool derives from its workers' events."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from extswap.workers.events import BatchCompleted, StageTimings

LATENCY_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry):
        self._restarts = Counter(
            "extswap_worker_restarts", "Workers restarted after a crash or hang.", registry=registry
        )
        self._batch_size = Histogram(
            "extswap_batch_size",
            "Requests per batch.",
            ["operation"],
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self._queue_wait = Histogram(
            "extswap_queue_wait_seconds",
            "Time from enqueueing a task until a worker claims it.",
            ["operation"],
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self._stage_duration = Histogram(
            "extswap_stage_seconds",
            "Duration of each pipeline stage.",
            ["stage"],
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self._gpu_memory = Gauge(
            "extswap_gpu_memory_bytes",
            "GPU memory reserved by torch; 0 on a CPU.",
            ["worker", "device"],
            registry=registry,
        )

    def record_restart(self) -> None:
        self._restarts.inc()

    def record_stages(self, event: StageTimings) -> None:
        for stage_name, seconds in event.timings:
            self._stage_duration.labels(stage_name).observe(seconds)

    def record_batch(self, event: BatchCompleted, worker_index: int, device: str) -> None:
        self._batch_size.labels(event.operation).observe(len(event.queue_waits_s))
        self._gpu_memory.labels(worker_index, device).set(event.gpu_memory_bytes)
        for wait_s in event.queue_waits_s:
            self._queue_wait.labels(event.operation).observe(wait_s)
