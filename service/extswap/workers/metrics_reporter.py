"""The worker's side of metrics: measurements are buffered and sent to the pool."""

import threading
import time

import torch

from extswap.brokers.base import Task
from extswap.workers.events import BatchCompleted, EventSender, StageTimings

FLUSH_INTERVAL_S = 0.25


class MetricsReporter:
    """Thread-safe."""

    def __init__(self, device: torch.device, send_event: EventSender):
        self._device = device
        self._send_event = send_event
        self._lock = threading.Lock()
        self._timings: list[tuple[str, float]] = []
        self._next_flush_at = 0.0

    def record_stage(self, stage_name: str, seconds: float) -> None:
        with self._lock:
            self._timings.append((stage_name, seconds))
        if time.monotonic() > self._next_flush_at:
            self._flush_timings()

    def record_batch(self, tasks: list[Task]) -> None:
        self._flush_timings()
        is_cuda = self._device.type == "cuda"
        gpu_memory_bytes = torch.cuda.memory_reserved(self._device) if is_cuda else 0
        queue_waits_s = [task.queue_wait_s for task in tasks]
        self._send_event(BatchCompleted(tasks[0].operation, queue_waits_s, gpu_memory_bytes))

    def _flush_timings(self) -> None:
        with self._lock:
            timings, self._timings = self._timings, []
            self._next_flush_at = time.monotonic() + FLUSH_INTERVAL_S
        if timings:
            self._send_event(StageTimings(timings))
