"""The main function of a worker process, and its end of the pipe to the pool."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from extswap.brokers.base import Broker
from extswap.errors import BadBundle, ExtswapError
from extswap.runtime.allocator import limit_malloc_arenas
from extswap.runtime.process import configure_process, configure_server_process
from extswap.settings import Settings
from extswap.workers.events import WorkerEvent


class PoolConnection:
    """Any message from the pool requests a stop. If the pipe closes, the process exits at once."""

    def __init__(self, pipe: Connection):
        self.stop_requested = threading.Event()
        self._pipe = pipe
        self._send_lock = threading.Lock()
        threading.Thread(target=self._receive_messages, daemon=True).start()

    def send_event(self, event: WorkerEvent) -> None:
        with self._send_lock:
            self._pipe.send(event)

    def _receive_messages(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._pipe.recv()
                self.stop_requested.set()
        os._exit(1)  # the pool's process has died


def run_worker_process(
    settings: Settings,
    expected_fingerprint: str,
    connect_broker: Callable[[], Broker],
    name: str,
    device: str,
    max_core_count: int,
    pipe: Connection,
) -> None:
    """Load and warm up the model, then process tasks until the pool requests a stop."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # the pool controls draining
        signal.signal(signal_number, signal.SIG_IGN)
    configure_process()
    configure_server_process()
    limit_malloc_arenas()
    pool = PoolConnection(pipe)

    # The pool's process also imports this module, and must not import torch.
    from extswap.pipelines.runner import PipelineRunner
    from extswap.runtime.threads import configure_worker_threads
    from extswap.workers.worker import Worker

    core_count = configure_worker_threads(max_core_count)
    try:
        runner = PipelineRunner(settings, device, core_count)
        if (fingerprint := runner.components.info.fingerprint) != expected_fingerprint:
            raise BadBundle(
                f"Model {settings.model} has changed since the service started: expected "
                f"fingerprint {expected_fingerprint}, got {fingerprint}. Restart the service."
            )
        runner.warm_up()
    except ExtswapError as error:
        pool.send_event(error)
        return
    Worker(name, runner, connect_broker(), settings, pool.send_event).run(pool.stop_requested)
