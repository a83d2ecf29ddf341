"""The loop of a worker process: claim tasks, run them in batches, store the results."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import structlog
import torch

from extswap.brokers.base import Broker, Task
from extswap.brokers.job_errors import make_internal_error
from extswap.brokers.serialization import deserialize_request, serialize_message
from extswap.errors import BadSetting, Cancelled, ExtswapError, TooLarge, Unavailable
from extswap.images.limits import MEGABYTE
from extswap.pipelines.runner import Outcome, PipelineRunner
from extswap.runtime.threads import initialize_thread
from extswap.schemas.slices import RequestSlice
from extswap.settings import Settings
from extswap.workers.batching import collect_tasks, split_into_batches
from extswap.workers.cancellation import CancellationChecker
from extswap.workers.events import EventSender
from extswap.workers.metrics_reporter import MetricsReporter
from extswap.workers.watchdog import Watchdog

CONSUMER_THREAD_COUNT = 2  # one thread decodes and encodes while the other uses the device
RECONNECT_DELAY_S = 0.5

log = structlog.get_logger()


class Worker:
    """Feeds one `PipelineRunner` from `CONSUMER_THREAD_COUNT` consumer threads."""

    def __init__(
        self,
        name: str,
        runner: PipelineRunner,
        broker: Broker,
        settings: Settings,
        send_event: EventSender,
    ):
        self._name = name
        self._runner = runner
        self._broker = broker
        self._settings = settings
        self._batch_locks = [threading.Lock() for _ in range(CONSUMER_THREAD_COUNT)]
        device = runner.executor.device
        synthesis_pixels = runner.executor.max_synthesis_pixels
        cpu_synthesis_megapixels = synthesis_pixels / 1e6 if device.type == "cpu" else 0
        self._watchdog = Watchdog(settings.hang_timeout_s, cpu_synthesis_megapixels, send_event)
        self._metrics = MetricsReporter(device, send_event)

    def run(self, stop_requested: threading.Event) -> None:
        """Block until `stop_requested` is set and all claimed tasks are complete."""
        threads = [
            threading.Thread(target=self._run_consumer_thread, args=[index, stop_requested])
            for index in range(CONSUMER_THREAD_COUNT)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _run_consumer_thread(self, thread_index: int, stop_requested: threading.Event) -> None:
        initialize_thread()
        consumer = f"{self._name}/{thread_index}"
        needs_resync = True
        while not stop_requested.is_set():
            self._watchdog.renew_deadline(thread_index)
            try:
                if needs_resync:  # a lost broker response may have leased tasks to this consumer
                    self._broker.record_heartbeat(self._name)
                    self._broker.release_tasks(consumer)
                    needs_resync = False
                self._process_available_tasks(thread_index, consumer)
            except (Unavailable, BadSetting):
                needs_resync = True
                time.sleep(RECONNECT_DELAY_S)
            except BaseException:
                log.exception("worker_failed", worker=self._name)
                os._exit(1)  # the pool starts a new process
        self._watchdog.clear_deadline(thread_index)

    def _process_available_tasks(self, thread_index: int, consumer: str) -> None:
        """A separate method, so that no local variable keeps an upload alive while idle."""
        for batch in split_into_batches(collect_tasks(self._broker, consumer, self._settings)):
            self._process_batch(thread_index, batch)

    def _process_batch(self, thread_index: int, tasks: list[Task]) -> None:
        needs_isolation = tasks[0].needs_isolation  # such a task is alone in its batch
        with self._acquire_batch_locks(thread_index, exclusive=needs_isolation):
            if needs_isolation:
                self._broker.mark_running_isolated(tasks[0])
            outcomes = self._run_with_bisection(thread_index, tasks)
            self._metrics.record_batch(tasks)
            for task, outcome in zip(tasks, outcomes, strict=True):
                self._complete_task(task, outcome)
                self._watchdog.renew_deadline(thread_index)
        request_ids = [task.request_id for task in tasks]
        log.info("batch", worker=self._name, operation=tasks[0].operation, request_ids=request_ids)

    @contextmanager
    def _acquire_batch_locks(self, thread_index: int, exclusive: bool) -> Iterator[None]:
        """Hold this thread's lock, or every thread's if no other batch may run concurrently."""
        with ExitStack() as stack:
            for lock in self._batch_locks if exclusive else [self._batch_locks[thread_index]]:
                while not lock.acquire(timeout=1):
                    self._watchdog.renew_deadline(thread_index)
                stack.callback(lock.release)
            yield

    def _run_with_bisection(self, thread_index: int, tasks: list[Task]) -> list[Outcome]:
        """If the whole batch raises, rerun each half, until the failing task is alone."""
        try:
            return self._run_pipeline(thread_index, tasks)
        except torch.AcceleratorError:
            raise  # the CUDA context is unusable, and only a new process can create another
        except Cancelled as error:
            return [error] * len(tasks)  # every job has ended, so nothing is rerun
        except Exception as error:
            if len(tasks) == 1 and isinstance(error, ExtswapError):
                return [error]
            if len(tasks) == 1:
                log.exception("request_failed", request_id=tasks[0].request_id)
                return [make_internal_error()]
        # Outside the handler, so that the traceback's tensors are freed before the rerun.
        middle = len(tasks) // 2
        first_half = self._run_with_bisection(thread_index, tasks[:middle])
        return first_half + self._run_with_bisection(thread_index, tasks[middle:])

    def _run_pipeline(self, thread_index: int, tasks: list[Task]) -> list[Outcome]:
        megapixels = max(task.megapixels for task in tasks)
        cancellation = CancellationChecker(self._broker, tasks)

        def observe_stage(stage_name: str, seconds: float) -> None:
            self._metrics.record_stage(stage_name, seconds)
            self._watchdog.renew_deadline(thread_index, megapixels)
            cancellation.raise_if_cancelled()

        self._watchdog.renew_deadline(thread_index, megapixels)
        slices = [
            RequestSlice(
                deserialize_request(task.payload).get_slice(task.slice_index), task.resume_state
            )
            for task in tasks
        ]
        return self._runner.run(slices, observe_stage)

    def _complete_task(self, task: Task, outcome: Outcome) -> None:
        if isinstance(outcome, ExtswapError):
            self._broker.complete_task(task, outcome)
            return
        result = serialize_message(outcome.result)
        # A job whose complete result could never fit in the queue fails at its first slice.
        estimated_bytes = len(result) * (task.slice_count if task.slice_index == 0 else 1)
        if estimated_bytes > self._settings.max_queue_bytes:
            error = TooLarge(
                f"The result must be at most {self._settings.max_queue_mb:g} MB, "
                f"but would be about {estimated_bytes / MEGABYTE:.1f} MB."
            )
            self._broker.complete_task(task, error)
        else:
            self._broker.complete_task(task, result, outcome.resume_state)
