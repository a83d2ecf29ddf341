import pytest

from support.fault_harness import FaultHarness

BROKER_TYPES = ["local", "redis"]


@pytest.fixture(scope="session", params=BROKER_TYPES)
def shared_harness(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("harness")
    harness = FaultHarness(directory, request.param, max_queue_jobs=10, hang_timeout_s=5)
    yield harness
    harness.close()


@pytest.fixture
def harness(shared_harness):
    """A service that tests share. Each must leave its queue empty."""
    shared_harness.service.wait_until_ready()
    yield shared_harness
    assert shared_harness.service.get_metric("extswap_queue_depth") == 0


@pytest.fixture(params=BROKER_TYPES)
def make_harness(request, tmp_path):
    """A factory for a service with its own settings, which the test may stop."""
    harnesses = []

    def create_harness(**settings):
        harnesses.append(FaultHarness(tmp_path, request.param, **settings))
        return harnesses[-1]

    yield create_harness
    for harness in harnesses:
        harness.close()
