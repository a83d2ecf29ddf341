"""Thread policy: which threads run host work and networks, and with how many cores each.

Each Python thread that calls torch leads its own OpenMP team. Once the teams hold more threads than
there are cores, OpenMP sleeps between layers, which costs up to a third of the speed. A worker
therefore defaults torch to one thread, and runs networks only on the teams of `ThreadPool`.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

import cv2
import torch

from extswap.runtime.stages import report_stage

Input = TypeVar("Input")
Output = TypeVar("Output")

WAIT_REPORT_INTERVAL_S = 1


def configure_worker_threads(max_core_count: int) -> int:
    """Set a worker process's thread counts, and return the core count for its `ThreadPool`."""
    core_count = min(max_core_count, torch.get_num_threads())
    torch.set_num_threads(1)
    cv2.setNumThreads(core_count)
    return core_count


def initialize_thread() -> None:
    """Apply torch's thread count to the calling thread, which torch does only on first use.

    Until then, OpenMP would start and keep a team of all cores for the face detector.
    """
    torch.get_num_threads()


def _initialize_team(thread_count: int, default_thread_count: int) -> None:
    initialize_thread()  # if it ran later, it would override the next line
    torch.set_num_threads(thread_count)
    # That call also sets the default of all later threads, so another thread restores it.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(torch.set_num_threads, default_thread_count)


def _create_teams(team_count: int, thread_count: int) -> ThreadPoolExecutor:
    """The threads start on first use, so the process may fork until then."""
    arguments = (thread_count, torch.get_num_threads())
    return ThreadPoolExecutor(team_count, "network", _initialize_team, arguments)


def _map(
    executor: ThreadPoolExecutor, function: Callable[[Input], Output], inputs: Sequence[Input]
) -> list[Output]:
    """`executor.map` in the caller's context, reporting a `wait` stage while nothing can start."""
    futures = [executor.submit(copy_context().run, function, item) for item in inputs]
    try:
        while wait(futures, WAIT_REPORT_INTERVAL_S, FIRST_EXCEPTION).not_done:
            if any(future.done() and future.exception() for future in futures):
                break
            if not any(future.running() for future in futures):
                report_stage("wait", WAIT_REPORT_INTERVAL_S)
        return list(map(Future.result, futures))
    finally:  # no call outlives this one, and no future: a failed one references decoded images
        wait([future for future in futures if not future.cancel()])
        futures.clear()


class ThreadPool:
    """The threads that all batches of one process share.

    With `team_count` 2, two network calls can run at once, each on half of the cores.
    With 0, as for a GPU, networks run on the calling thread.
    """

    def __init__(self, core_count: int, team_count: int):
        needs_full_team = team_count > 0 and core_count > torch.get_num_threads()
        self._host_threads = ThreadPoolExecutor(core_count, "host", initialize_thread)
        self._full_team = _create_teams(1, core_count) if needs_full_team else None
        self._half_teams = _create_teams(2, core_count // 2) if team_count > 1 else None
        self._active_batches: set[object] = set()

    @contextmanager
    def track_batch(self) -> Iterator[None]:
        """Count a running batch. A batch that runs alone may use all cores."""
        self._active_batches.add(token := object())
        try:
            yield
        finally:
            self._active_batches.remove(token)

    def map_host(
        self, function: Callable[[Input], Output], inputs: Sequence[Input]
    ) -> list[Output]:
        """Run single-threaded work, such as decoding, concurrently. Calls must not nest."""
        if len(inputs) < 2:
            return [function(item) for item in inputs]
        return _map(self._host_threads, function, inputs)

    def map_network(
        self, function: Callable[[Input], Output], chunks: Sequence[Input]
    ) -> list[Output]:
        """Run torch code on each chunk. The only chunk of the only batch gets all cores."""
        if self._half_teams and (len(chunks) > 1 or len(self._active_batches) > 1):
            return _map(self._half_teams, function, chunks)
        if self._full_team:
            return [_map(self._full_team, function, [chunk])[0] for chunk in chunks]
        return [function(chunk) for chunk in chunks]

    def run_openmp(self, function: Callable[[Input], Output], argument: Input) -> Output:
        """Run OpenMP code other than torch's, on all cores unless another batch is running."""
        if self._full_team and len(self._active_batches) < 2:
            return _map(self._full_team, function, [argument])[0]
        return function(argument)
