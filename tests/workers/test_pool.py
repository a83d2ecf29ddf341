"""Supervision of real worker processes: hangs, crashes, restart backoff and shutdown."""

import signal

import pytest

from support.fault_harness import get_outcomes
from support.fault_injection import (
    CRASH_SEED,
    HANG_ONCE_SEED,
    SLOW_SEED,
    START_KILL_COUNT_FILE,
    get_launch_options,
)
from support.processes import is_running, wait_until


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_killed_or_stopped_worker_is_replaced_and_requests_succeed(harness, signal_number):
    initial_count, worker = harness.count_restarts(), harness.service.get_newest_worker()
    futures = [*harness.occupy_worker(), harness.send_request(1)]
    worker.send_signal(signal_number)
    assert get_outcomes(futures) == [SLOW_SEED, SLOW_SEED, 1]
    assert harness.count_restarts() == initial_count + 1
    assert not is_running(worker)


def test_worker_that_hangs_in_a_batch_is_replaced(harness):
    initial_count = harness.count_restarts()
    futures = [*harness.occupy_worker(), *map(harness.send_request, [1, HANG_ONCE_SEED, 2])]
    assert get_outcomes(futures) == [SLOW_SEED, SLOW_SEED, 1, HANG_ONCE_SEED, 2]
    assert harness.count_restarts() == initial_count + 1


def test_request_that_crashes_two_workers_fails_alone(harness):
    initial_count = harness.count_restarts()
    futures = [*harness.occupy_worker(), *map(harness.send_request, [1, CRASH_SEED, 2])]
    assert get_outcomes(futures) == [SLOW_SEED, SLOW_SEED, 1, "worker_crashed", 2]
    assert harness.count_runs(CRASH_SEED) == 2
    wait_until(lambda: harness.count_restarts() == initial_count + 2)


def test_sigterm_finishes_accepted_requests_and_leaves_no_process(make_harness):
    harness = make_harness()
    futures = [*harness.occupy_worker(), *map(harness.send_request, range(3))]
    wait_until(lambda: harness.service.get_metric("extswap_queue_depth") == 5)
    process_tree = harness.service.get_process_tree()
    for process in process_tree:  # as systemd does
        process.terminate()
    assert get_outcomes(futures) == [SLOW_SEED, SLOW_SEED, 0, 1, 2]
    assert harness.service.process.wait(30) in (0, -signal.SIGTERM)
    wait_until(lambda: not any(map(is_running, process_tree)), timeout_s=20)
    assert "Traceback" not in harness.service.log


def get_backoffs(service):
    return [event["backoff_s"] for event in service.get_log_events("worker_died")]


def test_worker_killed_at_every_start_backs_off_then_stops_the_service(start_service, tmp_path):
    (tmp_path / START_KILL_COUNT_FILE).write_text("100")
    service = start_service(devices="cpu", **get_launch_options(tmp_path))
    assert service.process.wait(120) == 1
    assert get_backoffs(service) == [0.5, 1, 2, 4]
    assert len(service.get_log_events("worker_started")) == 5
    assert "failed to start 5 times in a row" in service.log.splitlines()[-1]
    assert "killed by signal 9" in service.log.splitlines()[-1]


def test_backoff_resets_once_a_worker_is_ready(start_service, tmp_path):
    (tmp_path / START_KILL_COUNT_FILE).write_text("2")
    service = start_service(devices="cpu", **get_launch_options(tmp_path)).wait_until_ready()
    (tmp_path / START_KILL_COUNT_FILE).write_text("1")
    service.get_newest_worker().kill()
    wait_until(lambda: len(get_backoffs(service)) == 4)
    assert get_backoffs(service) == [0.5, 1, 0, 0.5]


def test_sigterm_during_backoff_stops_the_service(start_service, tmp_path):
    (tmp_path / START_KILL_COUNT_FILE).write_text("100")
    service = start_service(devices="cpu", **get_launch_options(tmp_path))
    wait_until(lambda: 4 in get_backoffs(service))
    service.process.terminate()
    assert service.process.wait(30) in (0, -signal.SIGTERM)
    assert len(service.get_log_events("worker_started")) == 4
