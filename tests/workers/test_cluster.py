"""API replicas and standalone workers sharing a real Redis."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from extswap.bundles.store import save_bundle
from support.fault_injection import (
    HANG_ONCE_SEED,
    HUNG_FILE,
    LONG_SEED,
    SLOW_SEED,
    count_runs,
    get_launch_options,
)
from support.processes import ASYNC_HEADERS, is_running, wait_until


@pytest.fixture
def launch_node(start_service, redis_server):
    def launch_with_redis(command, **options):
        workers = int(command == "worker")
        return start_service(command, redis_url=redis_server.url, workers=workers, **options)

    return launch_with_redis


def test_job_survives_its_replica_and_runs_only_on_its_model(
    launch_node, redis_server, library, tmp_path
):
    starter = library.runner.components.bundles["generator"]
    networks = {name: starter.load(name) for name in starter.manifest.networks.present}
    networks["generator"].mapping.w_avg += 0.1
    save_bundle(tmp_path / "other", networks, name="other", licence="")
    other_model_host, first_api = (
        launch_node("worker", model=tmp_path / "other"),
        launch_node("serve"),
    )
    other_model_worker = other_model_host.get_newest_worker()

    headers = ASYNC_HEADERS | {"Idempotency-Key": "once"}
    location = first_api.http.post("/generate", json={"seed": 5}, headers=headers).headers[
        "location"
    ]
    assert not first_api.is_ready()
    first_api.process.kill()
    second_api = launch_node("serve")
    repeated = second_api.http.post("/generate", json={"seed": 5}, headers=headers)
    assert (repeated.headers["location"], repeated.json()["state"]) == (location, "queued")

    worker = launch_node("worker")
    wait_until(lambda: second_api.http.get(location).json()["state"] == "done")
    assert second_api.http.get(f"{location}/result").headers["x-seed"] == "5"
    wait_until(lambda: worker.get_metric("extswap_batch_size_count", operation="generate") == 1)
    assert other_model_host.get_metric("extswap_batch_size_count") == 0

    save_bundle(
        tmp_path / "other", {name: starter.load(name) for name in networks}, name="new", licence=""
    )
    other_model_worker.kill()
    assert other_model_host.process.wait(90) == 1
    assert "has changed" in other_model_host.log

    second_api.http.delete(location)
    assert redis_server.list_data_keys() == []
    process_tree = worker.get_process_tree()
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    wait_until(lambda: not any(map(is_running, process_tree)))
    assert not second_api.is_ready()


def test_task_of_killed_host_runs_on_another_host(launch_node, tmp_path):
    api = launch_node("serve")
    first_host = launch_node("worker", **get_launch_options(tmp_path))
    api.wait_until_ready()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(api.http.post, "/generate", json={"seed": HANG_ONCE_SEED})
        wait_until((tmp_path / HUNG_FILE).exists)
        first_host.close()
        launch_node("worker")
        assert future.result().status_code == 200


def test_drain_longer_than_hang_timeout_is_not_a_hang(launch_node, tmp_path):
    api = launch_node("serve")
    worker = launch_node("worker", hang_timeout_s=3, **get_launch_options(tmp_path))
    api.wait_until_ready()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(api.http.post, "/generate", json={"seed": LONG_SEED})
        wait_until(lambda: count_runs(tmp_path, LONG_SEED))
        worker.process.terminate()
        assert future.result().status_code == 200
    assert not worker.get_log_events("worker_hung")


def test_service_recovers_from_redis_outage(launch_node, redis_server, tmp_path):
    api = launch_node("serve")
    worker = launch_node("worker", **get_launch_options(tmp_path))
    api.wait_until_ready()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(api.http.post, "/generate", json={"seed": SLOW_SEED})
        wait_until(lambda: count_runs(tmp_path, SLOW_SEED))
        redis_server.stop()
        assert (future.result().status_code, future.result().json()["code"]) == (503, "unavailable")
    assert api.http.post("/generate").status_code == 503
    assert not api.is_ready()
    assert api.http.get("/health/live").status_code == api.http.get("/metrics").status_code == 200
    redis_server.start()
    assert api.wait_until_ready().http.post("/generate").status_code == 200

    redis_server.process.send_signal(signal.SIGSTOP)  # connected, but unresponsive
    assert api.http.post("/generate").status_code == 503
    assert not api.is_ready()
    redis_server.process.send_signal(signal.SIGCONT)
    assert api.wait_until_ready().http.post("/generate").status_code == 200
    assert worker.get_metric("extswap_worker_restarts_total") == 0
    assert redis_server.list_data_keys() == []
