"""Dynamic batching, on the local broker and on Redis."""

import time
from concurrent.futures import ThreadPoolExecutor

from extswap.settings import Settings
from extswap.workers.batching import collect_tasks, split_into_batches
from support.jobs import claim_tasks, get_job_ids, make_job


def test_collect_tasks_waits_only_after_claiming_several(broker):
    settings = Settings(max_batch_size=3, max_batch_wait_ms=10**9)  # any wait exceeds the timeout
    broker.submit_job(make_job("a"))
    assert get_job_ids(collect_tasks(broker, "worker/0", settings)) == ["a"]
    broker.submit_job(make_job("b"))
    broker.submit_job(make_job("c"))
    with ThreadPoolExecutor() as executor:
        future = executor.submit(collect_tasks, broker, "worker/0", settings)
        time.sleep(0.2)
        broker.submit_job(make_job("d"))
        broker.submit_job(make_job("e"))
        assert get_job_ids(future.result()) == ["b", "c", "d"]


def test_batches_have_one_operation_and_bounded_megapixels(broker):
    broker.submit_job(make_job("isolated"))
    claim_tasks(broker)
    broker.remove_worker("worker")
    for job_id, operation, megapixels in [
        ("a", "swap", 50), ("b", "detect", 1), ("c", "swap", 50), ("d", "swap", 50)
    ]:  # fmt: skip
        broker.submit_job(make_job(job_id, operation=operation, megapixels=megapixels))
    assert list(map(get_job_ids, split_into_batches(claim_tasks(broker)))) == [
        ["a", "c"],
        ["d"],
        ["b"],
        ["isolated"],
    ]
