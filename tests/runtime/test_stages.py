"""Propagation of stage observers to pool threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from extswap.runtime.stages import observe_stages, report_stage
from extswap.runtime.threads import ThreadPool


@pytest.mark.parametrize("method", [ThreadPool.map_host, ThreadPool.map_network])
def test_pool_threads_report_only_to_their_own_batch(method):
    threads, barrier = ThreadPool(core_count=2, team_count=2), threading.Barrier(2)
    reports = []

    def run_batch(batch_name):
        def record_stage(stage, _):
            if stage != "wait":
                reports.append((batch_name, stage))
                assert threading.get_ident() != caller_id

        caller_id = threading.get_ident()
        with observe_stages(record_stage):
            barrier.wait(30)
            method(threads, lambda stage: report_stage(stage, 0), [batch_name] * 3)
            barrier.wait(30)

    with ThreadPoolExecutor(2) as callers:
        list(callers.map(run_batch, ["first", "second"]))
    method(threads, lambda stage: report_stage(stage, 0), ["unobserved"] * 3)
    assert sorted(reports) == [("first", "first")] * 3 + [("second", "second")] * 3
