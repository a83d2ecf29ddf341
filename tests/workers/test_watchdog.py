import math
from types import SimpleNamespace

import pytest

from extswap.workers import watchdog
from extswap.workers.events import DeadlineRenewed


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_timeout_grows_with_synthesis_and_upload_megapixels(clock):
    events = []
    watchdog.Watchdog(8, 0.5, events.append).renew_deadline(1, upload_megapixels=10)
    assert events == [DeadlineRenewed(1, 8 + 15 + 2 + watchdog.DEADLINE_TOLERANCE_S)]


def test_renewal_is_sent_only_when_a_threads_deadline_moves(clock):
    events = []
    monitor = watchdog.Watchdog(8, 0, events.append)
    for elapsed_s, thread_index in [(0, 0), (0.1, 0), (0, 1), (0.2, 0)]:
        clock.now += elapsed_s
        monitor.renew_deadline(thread_index)
    assert [event.thread_index for event in events] == [0, 1, 0]
    monitor.clear_deadline(1)
    assert events[-1] == DeadlineRenewed(1, math.inf)
