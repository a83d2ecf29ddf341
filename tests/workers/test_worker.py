"""Batching, error isolation and cancellation in real worker processes, on both brokers."""

from support.fault_harness import get_outcomes
from support.fault_injection import (
    LONG_SEED,
    LONG_STAGE_COUNT,
    MAX_ROWS_FILE,
    RAISE_SEED,
    SLOW_SEED,
)
from support.images import get_mean_difference
from support.processes import wait_until


def test_queued_requests_run_as_one_batch(harness):
    def count_large_batches():
        counts = [
            harness.service.get_metric("extswap_batch_size_bucket", le=le) for le in ("+Inf", "4.0")
        ]
        return counts[0] - counts[1]

    initial_count, slow_futures = count_large_batches(), harness.occupy_worker()
    assert get_outcomes([*slow_futures, *map(harness.send_request, range(7))]) == [
        SLOW_SEED,
        SLOW_SEED,
        *range(7),
    ]
    wait_until(lambda: count_large_batches() == initial_count + 1, timeout_s=5)


def test_exception_fails_only_its_request(harness):
    initial_count = harness.count_restarts()
    futures = [*harness.occupy_worker(), *map(harness.send_request, [1, RAISE_SEED, 2, 3])]
    assert get_outcomes(futures) == [SLOW_SEED, SLOW_SEED, 1, "internal_error", 2, 3]
    assert harness.count_restarts() == initial_count
    assert (
        harness.service.get_log_events("request_failed")[-1]["request_id"]
        == futures[3].result().json()["request_id"]
    )


def test_out_of_memory_splits_the_batch(harness, library):
    max_rows_path = harness.directory / MAX_ROWS_FILE
    max_rows_path.write_text("1")
    assert get_outcomes(
        [*harness.occupy_worker(), *(futures := list(map(harness.send_request, range(5))))]
    )[2:] == [*range(5)]
    assert get_mean_difference(futures[3].result().content, library.generate(3).data) < 0.5
    max_rows_path.write_text("0")
    assert get_outcomes([harness.send_request(1)]) == ["out_of_memory"]
    max_rows_path.unlink()


def test_running_job_stops_after_cancellation(harness):
    def count_stages():
        return harness.service.get_metric("extswap_stage_seconds_count", stage="decode")

    initial_count, batch_count = (
        count_stages(),
        harness.service.get_metric("extswap_batch_size_count"),
    )
    location = harness.submit_job(seed=LONG_SEED)
    wait_until(lambda: count_stages() > initial_count)
    harness.http.delete(location)
    wait_until(lambda: harness.service.get_metric("extswap_batch_size_count") > batch_count)
    assert count_stages() - initial_count < LONG_STAGE_COUNT


def start_long_batch(harness, job_count):
    """Return the URLs of `job_count` long jobs, once they are running as one batch."""
    initial_count, slow_futures = harness.count_runs(LONG_SEED), harness.occupy_worker()
    locations = [harness.submit_job(seed=LONG_SEED) for _ in range(job_count)]
    assert get_outcomes(slow_futures) == [SLOW_SEED, SLOW_SEED]
    wait_until(lambda: harness.count_runs(LONG_SEED) == initial_count + job_count)
    return locations


def count_batches_of_size(harness, size):
    return sum(
        len(event["request_ids"]) == size for event in harness.service.get_log_events("batch")
    )


def test_fully_cancelled_batch_is_dropped_without_bisection(harness):
    batch_count, locations = count_batches_of_size(harness, 3), start_long_batch(harness, 3)
    run_count = harness.count_runs(LONG_SEED)
    for location in locations:
        harness.http.delete(location)
    wait_until(lambda: count_batches_of_size(harness, 3) > batch_count)
    assert harness.count_runs(LONG_SEED) == run_count
    assert {harness.http.get(location).json()["state"] for location in locations} == {"cancelled"}


def test_partly_cancelled_batch_completes_its_other_job(harness):
    cancelled, remaining = start_long_batch(harness, 2)
    run_count, restart_count = harness.count_runs(LONG_SEED), harness.count_restarts()
    harness.http.delete(cancelled)
    wait_until(lambda: harness.http.get(remaining).json()["state"] == "done")
    assert (harness.count_runs(LONG_SEED), harness.count_restarts()) == (run_count, restart_count)
