"""The worker's side of hang detection. The pool kills a worker that misses a deadline."""

import math
import time

from extswap.workers.events import DeadlineRenewed, EventSender

TIMEOUT_S_PER_UPLOAD_MEGAPIXEL = 0.2
CPU_TIMEOUT_S_PER_SYNTHESIS_MEGAPIXEL = 30  # a stage may run the generator forward and backward
DEADLINE_TOLERANCE_S = 0.25


class Watchdog:
    """Keeps one deadline per consumer thread.

    `cpu_synthesis_megapixels` is the most that one stage synthesizes on a CPU, and 0 on a GPU.
    """

    def __init__(
        self, hang_timeout_s: float, cpu_synthesis_megapixels: float, send_event: EventSender
    ):
        self._base_timeout_s = (
            hang_timeout_s + CPU_TIMEOUT_S_PER_SYNTHESIS_MEGAPIXEL * cpu_synthesis_megapixels
        )
        self._send_event = send_event
        self._deadlines: dict[int, float] = {}

    def renew_deadline(self, thread_index: int, upload_megapixels: float = 0) -> None:
        """Report progress, and allow time for one more stage on uploads of the given size."""
        timeout_s = self._base_timeout_s + TIMEOUT_S_PER_UPLOAD_MEGAPIXEL * upload_megapixels
        deadline = time.monotonic() + timeout_s
        # Stages are frequent and short, so a deadline that barely moves is not sent.
        if abs(deadline - self._deadlines.get(thread_index, 0)) > DEADLINE_TOLERANCE_S:
            self._deadlines[thread_index] = deadline
            self._send_event(DeadlineRenewed(thread_index, timeout_s + DEADLINE_TOLERANCE_S))

    def clear_deadline(self, thread_index: int) -> None:
        """Stop monitoring a thread that has exited. Other threads may still be draining."""
        self._send_event(DeadlineRenewed(thread_index, math.inf))
