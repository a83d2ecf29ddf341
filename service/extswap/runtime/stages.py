"""Timing of pipeline stages, for metrics, hang detection and cancellation.

The observer is a context variable, so components that outlive a batch need no reference to it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

StageObserver = Callable[[str, float], None]
"""Receives each finished stage's name and duration in seconds. It may raise to abort the batch."""

_observer: ContextVar[StageObserver | None] = ContextVar("stage_observer", default=None)


@contextmanager
def observe_stages(observer: StageObserver | None) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def report_stage(name: str, duration_s: float) -> None:
    if observer := _observer.get():
        observer(name, duration_s)


@contextmanager
def time_stage(name: str) -> Iterator[None]:
    start_time = time.perf_counter()
    try:
        yield
    finally:
        report_stage(name, time.perf_counter() - start_time)
