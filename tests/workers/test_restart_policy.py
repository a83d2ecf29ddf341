from extswap.errors import BadBundle, BadSetting
from extswap.workers.restart_policy import MAX_BACKOFF_S, RestartPolicy


def test_error_exit_is_fatal_if_no_process_was_ever_ready():
    policy, start_error = RestartPolicy(), BadSetting("No such device.")
    policy.record_failed_start()
    assert policy.get_fatal_error(0, start_error) is start_error
    assert "exited with code 1" in policy.get_fatal_error(1, None).detail


def test_error_exit_after_a_ready_process_is_retried_with_bounded_backoff():
    policy = RestartPolicy()
    policy.record_ready()
    for _ in range(20):
        policy.record_failed_start()
        assert policy.get_fatal_error(1, None) is None
    assert policy.backoff_s == MAX_BACKOFF_S


def test_bad_bundle_is_always_fatal():
    policy, start_error = RestartPolicy(), BadBundle("The model has changed.")
    policy.record_ready()
    assert policy.get_fatal_error(0, start_error) is start_error
