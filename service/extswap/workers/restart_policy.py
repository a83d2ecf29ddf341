"""Whether and when the pool restarts a worker that has exited."""

import signal

from extswap.errors import BadBundle, ExtswapError

INITIAL_BACKOFF_S = 0.5
MAX_BACKOFF_S = 30.0
MAX_START_ATTEMPTS = 5


class RestartPolicy:
    """Tracks the successive processes of one worker index.

    A process that was ready is restarted immediately. One that exits during start-up is restarted
    with exponential backoff, unless `get_fatal_error` returns an error.
    """

    def __init__(self) -> None:
        self.backoff_s = 0.0  # the delay before the next start
        self._was_ever_ready = False
        self._failed_start_count = 0  # consecutive

    def record_ready(self) -> None:
        self.backoff_s = 0.0
        self._was_ever_ready = True
        self._failed_start_count = 0

    def record_failed_start(self) -> None:
        self.backoff_s = min(2 * self.backoff_s or INITIAL_BACKOFF_S, MAX_BACKOFF_S)
        self._failed_start_count += 1

    def get_fatal_error(
        self, exit_code: int, start_error: ExtswapError | None
    ) -> ExtswapError | None:
        """Return the reason to stop the service, or None to restart the worker.

        A negative `exit_code` is a signal number. `start_error` is what the worker reported.
        """
        if isinstance(start_error, BadBundle):
            return start_error
        if exit_code >= 0 and not self._was_ever_ready:  # probably a configuration error
            return start_error or ExtswapError(
                f"A worker exited with code {exit_code} during start-up. See the log."
            )
        if exit_code < 0 and self._failed_start_count >= MAX_START_ATTEMPTS:
            return ExtswapError(
                f"A worker failed to start {self._failed_start_count} times in a row, and was last "
                f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)}). "
                "Check the memory limit and the log."
            )
        return None
