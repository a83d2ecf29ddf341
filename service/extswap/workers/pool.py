"""Supervision of a host's worker processes: start, heartbeats, restart and draining."""

import multiprocessing
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import structlog

from extswap.brokers.base import Broker
from extswap.errors import ExtswapError
from extswap.runtime.process import get_cores_per_worker
from extswap.settings import Settings
from extswap.workers.events import BatchCompleted, DeadlineRenewed, StageTimings, WorkerEvent
from extswap.workers.metrics import WorkerMetrics
from extswap.workers.restart_policy import RestartPolicy

POLL_INTERVAL_S = 0.1
HEALTH_CHECK_INTERVAL_S = 0.5
START_TIMEOUT_S = 600  # the first start may download weights
EXIT_TIMEOUT_S = 5  # for a process that has closed its pipe

WorkerMain = Callable[[str, str, int, Connection], None]  # name, device, max_core_count, pipe

log = structlog.get_logger()


def list_default_devices() -> list[str]:
    """Return every GPU, or else the CPU. Torch runs in a subprocess, and only with a driver."""
    gpu_count = 0
    if shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists():
        script = "import torch; print(torch.cuda.device_count())"
        gpu_count = int(subprocess.check_output([sys.executable, "-c", script]).split()[-1])
    return [f"cuda:{index}" for index in range(gpu_count)] or ["cpu"]


@dataclass
class WorkerSlot:
    """A position in the pool. It outlives the processes that fill it."""

    index: int
    device: str
    restart_policy: RestartPolicy = field(default_factory=RestartPolicy)
    restart_at: float | None = None  # set while a restart is pending


@dataclass
class WorkerProcess:
    slot: WorkerSlot
    name: str
    process: BaseProcess
    pipe: Connection
    started_at: float = field(default_factory=time.monotonic)
    deadlines: dict[int, float] = field(default_factory=dict)  # by consumer thread index
    start_error: ExtswapError | None = None

    @property
    def is_ready(self) -> bool:
        """The first heartbeat follows the warm-up."""
        return bool(self.deadlines)

    @property
    def is_overdue(self) -> bool:
        deadline = min(self.deadlines.values(), default=self.started_at + START_TIMEOUT_S)
        return time.monotonic() > deadline


class WorkerPool:
    """Runs `worker_main` in child processes, supervised by one thread.

    That thread calls `on_fatal_error` if a worker cannot be started.
    """

    def __init__(
        self,
        settings: Settings,
        broker: Broker,
        worker_main: WorkerMain,
        metrics: WorkerMetrics,
        on_fatal_error: Callable[[ExtswapError], None],
    ):
        self._settings = settings
        self._broker = broker
        self._worker_main = worker_main
        self._metrics = metrics
        self._on_fatal_error = on_fatal_error
        self._slots: list[WorkerSlot] = []
        self._workers: list[WorkerProcess] = []
        self._stop_deadline: float | None = None
        self._supervisor = threading.Thread(target=self._run_supervisor, name="pool", daemon=True)

    def start(self) -> None:
        settings = self._settings
        devices = settings.devices or (["cpu"] if settings.workers == 0 else list_default_devices())
        count = len(devices) if settings.workers is None else settings.workers
        self._slots = [WorkerSlot(index, devices[index % len(devices)]) for index in range(count)]
        for slot in self._slots:
            self._spawn_worker(slot)
        self._supervisor.start()

    def is_ready(self) -> bool:
        workers = list(self._workers)  # the supervisor thread modifies the list
        return self._stop_deadline is None and any(worker.is_ready for worker in workers)

    def stop(self, timeout_s: float) -> None:
        """Let the workers complete their claimed tasks, and kill them after `timeout_s`."""
        self._stop_deadline = time.monotonic() + timeout_s
        self._supervisor.join()

    def _spawn_worker(self, slot: WorkerSlot) -> None:
        context = multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        name = f"{slot.device}-{secrets.token_hex(6)}"
        max_core_count = get_cores_per_worker(len(self._slots))
        arguments = (name, slot.device, max_core_count, child_pipe)
        process = context.Process(target=self._worker_main, args=arguments, name=name)
        process.start()
        child_pipe.close()
        self._workers.append(WorkerProcess(slot, name, process, parent_pipe))
        log.info("worker_started", worker=name, pid=process.pid)

    def _run_supervisor(self) -> None:
        try:
            self._supervise_workers()
        except Exception:  # without a supervisor, no deadline would be enforced
            log.exception("pool_failed")
            for worker in self._workers:
                worker.process.kill()
            self._on_fatal_error(ExtswapError("The worker pool failed. See the log."))

    def _supervise_workers(self) -> None:
        next_check_at = 0.0
        while self._workers or self._stop_deadline is None:
            wait([worker.pipe for worker in self._workers], POLL_INTERVAL_S)
            for worker in list(self._workers):
                self._receive_events(worker)
            self._restart_due_workers()
            if time.monotonic() >= next_check_at:
                for worker in self._workers:
                    self._enforce_deadlines(worker)
                self._update_broker()
                next_check_at = time.monotonic() + HEALTH_CHECK_INTERVAL_S

    def _receive_events(self, worker: WorkerProcess) -> None:
        try:
            while worker.pipe.poll():
                self._handle_event(worker, worker.pipe.recv())
        except (EOFError, OSError):
            self._reap_worker(worker)

    def _handle_event(self, worker: WorkerProcess, event: WorkerEvent) -> None:
        match event:
            case DeadlineRenewed():
                if not worker.is_ready:
                    log.info("worker_ready", worker=worker.name, pid=worker.process.pid)
                    worker.slot.restart_policy.record_ready()
                worker.deadlines[event.thread_index] = time.monotonic() + event.timeout_s
            case StageTimings():
                self._metrics.record_stages(event)
            case BatchCompleted():
                self._metrics.record_batch(event, worker.slot.index, worker.slot.device)
            case ExtswapError():
                worker.start_error = event

    def _enforce_deadlines(self, worker: WorkerProcess) -> None:
        if worker.is_overdue:
            log.warning("worker_hung", worker=worker.name)
            worker.process.kill()
        elif self._stop_deadline is not None:
            with suppress(OSError):
                worker.pipe.send("stop")
            if not worker.is_ready or time.monotonic() > self._stop_deadline:
                worker.process.kill()

    def _update_broker(self) -> None:
        with suppress(ExtswapError):  # the broker is unreachable; the next health check retries
            for worker in self._workers:
                if worker.is_ready:
                    self._broker.record_heartbeat(worker.name)
            self._broker.sweep_expired()

    def _reap_worker(self, worker: WorkerProcess) -> None:
        worker.process.join(EXIT_TIMEOUT_S)
        worker.process.kill()
        worker.process.join()
        self._workers.remove(worker)
        worker.pipe.close()
        with suppress(ExtswapError):  # a later sweep removes it when its heartbeat expires
            self._broker.remove_worker(worker.name)
        if self._stop_deadline is None:
            self._schedule_restart(worker)

    def _schedule_restart(self, worker: WorkerProcess) -> None:
        policy, exit_code = worker.slot.restart_policy, worker.process.exitcode or 0
        if not worker.is_ready:
            policy.record_failed_start()
        if error := policy.get_fatal_error(exit_code, worker.start_error):
            self._on_fatal_error(error)
            return
        log.warning(
            "worker_died",
            worker=worker.name,
            exit_code=exit_code,
            cause=str(worker.start_error) if worker.start_error else None,
            backoff_s=policy.backoff_s,
        )
        self._metrics.record_restart()
        worker.slot.restart_at = time.monotonic() + policy.backoff_s

    def _restart_due_workers(self) -> None:
        if self._stop_deadline is not None:
            return
        for slot in self._slots:
            if slot.restart_at is not None and time.monotonic() >= slot.restart_at:
                slot.restart_at = None
                self._spawn_worker(slot)
