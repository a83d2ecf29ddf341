"""Detection of running batches whose results are no longer needed."""

import time

from extswap.brokers.base import Broker, Task
from extswap.errors import BadSetting, Cancelled, Unavailable

CHECK_INTERVAL_S = 2.0


class CancellationChecker:
    """Polls the status of a batch's jobs, at most once per `CHECK_INTERVAL_S`."""

    def __init__(self, broker: Broker, tasks: list[Task]):
        self._broker = broker
        self._job_ids = [task.job_id for task in tasks]
        self._next_check_at = time.monotonic() + CHECK_INTERVAL_S

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if every job was cancelled, was deleted or passed its deadline."""
        if time.monotonic() > self._next_check_at:
            if not any(map(self._is_active, self._job_ids)):
                raise Cancelled("Every job of the batch has already ended.")
            self._next_check_at = time.monotonic() + CHECK_INTERVAL_S

    def _is_active(self, job_id: str) -> bool:
        try:
            status = self._broker.get_status(job_id)
        except (Unavailable, BadSetting):
            return True  # unknown, so the work continues
        return status is not None and not status.has_ended
