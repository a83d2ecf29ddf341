"""Queue limits, deadlines and fairness in real processes, on both brokers."""

import time

import httpx
import pytest

from support.fault_harness import get_outcomes
from support.fault_injection import SLOW_SEED
from support.processes import ASYNC_HEADERS, is_running, wait_until


def test_request_of_disconnected_client_is_dropped(harness):
    slow_futures = harness.occupy_worker()
    with pytest.raises(httpx.ReadTimeout):
        harness.send_request(4242, timeout=0.3).result()
    assert get_outcomes([*slow_futures, harness.send_request(1)]) == [SLOW_SEED, SLOW_SEED, 1]
    assert harness.count_runs(4242) == 0


def test_full_queue_rejects_while_queued_requests_wait(harness):
    slow_futures = harness.occupy_worker()
    queued = list(map(harness.send_request, range(8)))
    wait_until(lambda: harness.service.get_metric("extswap_queue_depth") == 10)
    rejected = harness.send_request(9).result()
    assert (rejected.status_code, rejected.json()["code"]) == (429, "overloaded")
    assert int(rejected.headers["retry-after"]) >= 1
    assert not any(future.done() for future in queued)
    assert get_outcomes(slow_futures + queued) == [SLOW_SEED, SLOW_SEED, *range(8)]


def test_swap_runs_between_slices_of_a_long_job(harness, source, target):
    location = harness.submit_job(seed=10_000, count=10_000)
    assert harness.http.post("/swap", files={"source": source, "target": target}).status_code == 200
    assert 0 < wait_until(lambda: harness.http.get(location).json()["progress"]) < 0.5
    assert harness.http.get(f"{location}/result").json()["code"] == "not_finished"
    assert harness.http.delete(location).status_code == 204
    assert harness.http.get(location).json()["state"] == "cancelled"
    assert harness.http.get(f"{location}/result").json()["code"] == "cancelled"


def test_time_and_size_limits_then_workers_exit_with_killed_parent(make_harness, source):
    harness = make_harness(request_timeout_s=0.3, max_queue_mb=1, result_ttl_s=1)
    worker = harness.service.get_newest_worker()
    worker.suspend()
    time.sleep(0.7)  # until its blocking claims have timed out
    large_files = {"image": source.ljust(600_000, b"\0")}
    location = harness.http.post("/detect", files=large_files, headers=ASYNC_HEADERS).headers[
        "location"
    ]
    assert (
        harness.http.post("/detect", files=large_files, headers=ASYNC_HEADERS).json()["code"]
        == "overloaded"
    )
    assert get_outcomes([harness.send_request(4242)]) == ["deadline_exceeded"]
    worker.resume()
    with harness.service.connect_socket() as stalled:
        stalled.sendall(b"POST /generate HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
        assert stalled.recv(12) == b"HTTP/1.1 408"
    wait_until(lambda: harness.http.get(location).json().get("state") == "done")
    wait_until(lambda: harness.http.get(location).status_code == 404)
    assert harness.count_runs(4242) == 0
    assert harness.service.get_metric("extswap_queue_bytes") == 0

    process_tree = harness.service.get_process_tree()
    harness.service.process.kill()
    wait_until(lambda: not any(map(is_running, process_tree)), timeout_s=20)
