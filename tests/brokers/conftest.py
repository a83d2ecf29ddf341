import pytest

from extswap.brokers.local import LocalBroker
from extswap.brokers.redis import RedisBroker
from extswap.settings import Settings


@pytest.fixture(params=["local", "redis"])
def make_broker(request):
    """A factory that takes settings. Each broker starts with one live worker, named "worker"."""
    brokers = []

    def create_broker(**overrides):
        settings = Settings(**overrides)
        if request.param == "local":
            broker = LocalBroker(settings)
        else:
            broker = RedisBroker(request.getfixturevalue("redis_server").url, "model", settings)
        broker.record_heartbeat("worker")
        brokers.append(broker)
        return broker

    yield create_broker
    for broker in brokers:
        broker.close()


@pytest.fixture
def broker(make_broker):
    return make_broker()
