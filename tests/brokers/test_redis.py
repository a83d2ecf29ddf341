"""Behavior that is specific to the Redis broker."""

import pytest

from extswap.brokers import redis
from extswap.errors import Unavailable
from extswap.settings import Settings
from support.jobs import claim_tasks, make_job


def test_redis_with_persistence_receives_no_upload(redis_server):
    redis_server.client.config_set("save", "3600 1")
    with pytest.raises(Unavailable, match="to disk"):
        redis.RedisBroker(redis_server.url, "model", Settings()).submit_job(make_job("a"))
    assert redis_server.list_data_keys() == []
    allowed = redis.RedisBroker(redis_server.url, "model", Settings(redis_may_persist=True))
    assert allowed.submit_job(make_job("a")) == "a"


def test_job_hash_keeps_its_stored_field_names(redis_server):
    """Processes of different versions share one queue during a rolling update."""
    broker = redis.RedisBroker(redis_server.url, "model", Settings())
    broker.submit_job(make_job("a", slice_count=2, idempotency_key="key"))
    broker.complete_task(claim_tasks(broker)[0], b"result", b"state")
    claim_tasks(broker)
    broker.remove_worker("worker")
    broker.mark_running_isolated(claim_tasks(broker)[0])
    expected = (
        b"stream digest done payload owner request_id operation slices megapixels key lease state "
        b"result:0 carry suspect on_trial"
    )
    assert set(redis_server.client.hkeys("extswap:job:a")) == set(expected.split())
