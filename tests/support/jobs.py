"""Helpers for tests that call a broker directly."""

from extswap.brokers.base import Job


def make_job(job_id, **fields):
    defaults = {
        "owner": "owner",
        "request_id": "request",
        "operation": "swap",
        "payload": b"\0\xff",
        "timeout_s": 60,
    }
    return Job(job_id, **defaults | fields)


def claim_tasks(broker, max_count=8, worker_name="worker"):
    broker.record_heartbeat(worker_name)
    return broker.claim_tasks(f"{worker_name}/0", max_count, 0)


def get_job_ids(tasks):
    return [task.job_id for task in tasks]
