"""The `Broker` contract. Every test runs on the local broker and on Redis."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from extswap.brokers import local, redis
from extswap.brokers.base import QueueStats
from extswap.brokers.job_errors import make_deadline_error
from extswap.errors import Cancelled, IdempotencyConflict, NoFace, Overloaded
from support.jobs import claim_tasks, get_job_ids, make_job
from support.processes import wait_until


def test_job_lifecycle_frees_all_queue_memory(broker):
    assert broker.submit_job(make_job("a", megapixels=1.5)) == "a"
    assert (broker.get_status("a").state, broker.get_queue_stats()) == (
        "queued",
        QueueStats(1, 2, 1),
    )
    (task,) = claim_tasks(broker)
    assert (task.payload, task.operation, task.request_id) == (b"\0\xff", "swap", "request")
    assert (task.megapixels, task.slice_index, task.needs_isolation) == (1.5, 0, False)
    assert broker.get_status("a").state == "running"
    broker.complete_task(task, b"result")
    assert (broker.get_status("a").state, broker.get_status("a").owner) == ("done", "owner")
    assert (broker.get_results("a"), broker.get_queue_stats()) == ([b"result"], QueueStats(0, 6, 1))
    broker.delete_job("a")
    assert (broker.get_status("a"), broker.get_results("a"), broker.get_queue_stats()) == (
        None,
        [],
        QueueStats(0, 0, 1),
    )


def test_resume_state_survives_worker_loss_and_is_freed_at_the_end(broker):
    broker.submit_job(make_job("a", slice_count=3))
    (first,) = claim_tasks(broker)
    broker.complete_task(first, b"1", b"state-1")
    assert (first.resume_state, first.slice_count, broker.get_queue_stats().byte_count) == (
        b"",
        3,
        2 + 3 + 7,
    )
    assert claim_tasks(broker, worker_name="crashed")[0].resume_state == b"state-1"
    broker.remove_worker("crashed")
    (retried,) = claim_tasks(broker)
    assert retried.resume_state == b"state-1"
    broker.complete_task(retried, b"2", b"state-2")
    (last,) = claim_tasks(broker)
    broker.complete_task(last, b"3")
    assert (last.resume_state, broker.get_queue_stats().byte_count) == (b"state-2", 3)


def test_jobs_are_claimed_in_order_exactly_once(broker):
    for index in range(100):
        broker.submit_job(make_job(f"{index:03}"))
    assert get_job_ids(claim_tasks(broker, 3)) == ["000", "001", "002"]
    with ThreadPoolExecutor(4) as executor:
        claimed = [
            job_id
            for tasks in executor.map(claim_tasks, [broker] * 20)
            for job_id in get_job_ids(tasks)
        ]
    assert sorted(claimed) == [f"{index:03}" for index in range(3, 100)]


def test_blocking_claim_returns_a_newly_submitted_job(broker):
    with ThreadPoolExecutor() as executor:
        future = executor.submit(broker.claim_tasks, "worker/0", 8, 2)
        time.sleep(0.1)
        broker.submit_job(make_job("a"))
        assert get_job_ids(future.result()) == ["a"]


def test_stored_error_keeps_type_detail_and_field(broker):
    broker.submit_job(make_job("a"))
    broker.complete_task(claim_tasks(broker)[0], NoFace("No face.", "target"))
    error = broker.get_status("a").error
    assert (type(error), error.detail, error.field) == (NoFace, "No face.", "target")
    assert (broker.get_status("a").state, broker.get_queue_stats().byte_count) == ("failed", 0)


def test_other_jobs_run_between_slices(broker):
    broker.submit_job(make_job("long", slice_count=2))
    broker.submit_job(make_job("short"))
    broker.complete_task(claim_tasks(broker, 1)[0], b"first")
    assert (broker.get_status("long").state, broker.get_status("long").completed_slice_count) == (
        "running",
        1,
    )
    short, second = claim_tasks(broker)
    assert (short.job_id, second.slice_index) == ("short", 1)
    broker.complete_task(second, b"second")
    assert broker.get_results("long") == [b"first", b"second"]


@pytest.mark.parametrize("limit", [{"max_queue_jobs": 2}, {"max_queue_mb": 5 / 2**20}])
def test_full_queue_rejects_jobs_until_one_is_deleted(make_broker, limit):
    broker = make_broker(**limit)
    broker.submit_job(make_job("a"))
    broker.submit_job(make_job("b"))
    with pytest.raises(Overloaded):
        broker.submit_job(make_job("c"))
    broker.delete_job("a")
    assert broker.submit_job(make_job("c")) == "c"


def test_idempotency_key_identifies_one_request(broker):
    broker.submit_job(make_job("a", idempotency_key="k", request_digest="1"))
    assert broker.submit_job(make_job("b", idempotency_key="k", request_digest="1")) == "a"
    with pytest.raises(IdempotencyConflict):
        broker.submit_job(make_job("c", idempotency_key="k", request_digest="2"))
    assert get_job_ids(claim_tasks(broker)) == ["a"]
    broker.delete_job("a")
    assert broker.submit_job(make_job("d", idempotency_key="k", request_digest="2")) == "d"


def test_transient_failure_frees_the_idempotency_key(broker):
    broker.submit_job(make_job("a", idempotency_key="k"))
    broker.abort_job("a", make_deadline_error())
    assert broker.submit_job(make_job("b", idempotency_key="k")) == "b"
    broker.abort_job("b", NoFace("No face."))
    assert broker.submit_job(make_job("c", idempotency_key="k")) == "b"


def test_first_slice_reserves_memory_for_all_results(make_broker):
    broker = make_broker(max_queue_mb=100 / 2**20)
    for job_id in "ab":
        broker.submit_job(make_job(job_id, slice_count=2))
    for task in claim_tasks(broker):
        broker.complete_task(task, bytes(30))
    assert broker.get_status("b").error.code == "overloaded"
    broker.complete_task(claim_tasks(broker)[0], bytes(10))
    assert (broker.get_status("a").state, broker.get_queue_stats().byte_count) == ("done", 40)


def test_cancelled_job_is_dequeued_and_late_result_ignored(broker):
    broker.submit_job(make_job("running"))
    (task,) = claim_tasks(broker)
    broker.submit_job(make_job("queued"))
    for job_id in ("running", "queued", "unknown"):
        broker.abort_job(job_id, Cancelled("Cancelled."))
    broker.complete_task(task, b"late")
    assert [broker.get_status(job_id).state for job_id in ("running", "queued")] == [
        "cancelled"
    ] * 2
    assert (claim_tasks(broker), broker.get_results("running"), broker.get_queue_stats()) == (
        [],
        [],
        QueueStats(0, 0, 1),
    )


def test_job_fails_at_its_deadline_and_later_expires(make_broker):
    broker = make_broker(result_ttl_s=0.5)
    broker.submit_job(make_job("a", timeout_s=0.01))
    wait_until(lambda: broker.sweep_expired() or broker.get_status("a").has_ended)
    assert (broker.get_status("a").error.code, claim_tasks(broker)) == ("deadline_exceeded", [])
    wait_until(lambda: broker.sweep_expired() or not broker.get_status("a"))


def test_task_of_dead_worker_is_requeued_with_a_new_lease(broker):
    broker.submit_job(make_job("a"))
    (old,) = claim_tasks(broker)
    broker.remove_worker("worker")
    (new,) = claim_tasks(broker, worker_name="second")
    assert new.needs_isolation
    broker.complete_task(old, b"stale")
    broker.complete_task(new, b"fresh")
    broker.complete_task(new, b"duplicate")
    assert broker.get_results("a") == [b"fresh"]


def test_second_crash_fails_only_the_isolated_job(broker):
    broker.submit_job(make_job("isolated"))
    broker.submit_job(make_job("other"))
    claim_tasks(broker)
    broker.remove_worker("worker")
    broker.mark_running_isolated(claim_tasks(broker, worker_name="second")[0])
    broker.remove_worker("second")
    assert broker.get_status("isolated").error.code == "worker_crashed"
    assert get_job_ids(claim_tasks(broker, worker_name="third")) == ["other"]


def test_worker_without_heartbeat_is_removed(make_broker, monkeypatch):
    for module in (local, redis):
        monkeypatch.setattr(module, "HEARTBEAT_TTL_S", 0.2)
    broker = make_broker()
    broker.submit_job(make_job("a"))
    claim_tasks(broker)
    wait_until(lambda: broker.sweep_expired() or broker.get_status("a").state == "queued")
    assert broker.get_queue_stats().worker_count == 0


def test_released_tasks_do_not_need_isolation(broker):
    broker.submit_job(make_job("a"))
    broker.mark_running_isolated(claim_tasks(broker)[0])
    broker.release_tasks("worker/0")
    assert [task.needs_isolation for task in claim_tasks(broker)] == [False]


def test_end_listener_receives_the_job_id(broker):
    ended_ids = queue.Queue()
    broker.add_end_listener(ended_ids.put)

    def end_job():
        broker.submit_job(make_job("a"))
        broker.delete_job("a")
        return not ended_ids.empty()

    wait_until(end_job)
    assert ended_ids.get() == "a"


def test_requests_are_counted_per_owner(broker):
    assert [broker.count_request(owner)[0] for owner in "aaba"] == [1, 2, 1, 3]
    assert 0 < broker.count_request("a")[1] <= 60
