"""Dynamic batching: claiming tasks and grouping them into batches."""

import time
from collections.abc import Iterator

from extswap.brokers.base import Broker, Task
from extswap.settings import Settings

CLAIM_TIMEOUT_S = 0.5
MAX_BATCH_MEGAPIXELS = 120  # about 0.5 GB of decoded images


def collect_tasks(broker: Broker, consumer: str, settings: Settings) -> list[Task]:
    """Claim up to `max_batch_size` tasks.

    A single task is returned immediately. Several tasks indicate load, so the call then waits up
    to `max_batch_wait_ms` for more.
    """
    max_count = settings.max_batch_size
    tasks = broker.claim_tasks(consumer, max_count, CLAIM_TIMEOUT_S)
    deadline = time.monotonic() + settings.max_batch_wait_ms / 1000
    while 1 < len(tasks) < max_count and (remaining_s := deadline - time.monotonic()) > 0.001:
        timeout_s = min(remaining_s, CLAIM_TIMEOUT_S)
        tasks += broker.claim_tasks(consumer, max_count - len(tasks), timeout_s)
    return tasks


def split_into_batches(tasks: list[Task]) -> Iterator[list[Task]]:
    """Group by operation, up to `MAX_BATCH_MEGAPIXELS`. Tasks that need isolation come last."""
    batchable = [task for task in tasks if not task.needs_isolation]
    batchable.sort(key=lambda task: task.operation == "morph")  # rendering frames can be slow
    for operation in dict.fromkeys(task.operation for task in batchable):
        yield from _split_by_megapixels([task for task in batchable if task.operation == operation])
    yield from ([task] for task in tasks if task.needs_isolation)


def _split_by_megapixels(tasks: list[Task]) -> Iterator[list[Task]]:
    batch: list[Task] = []
    for task in tasks:
        if batch and sum(member.megapixels for member in [*batch, task]) > MAX_BATCH_MEGAPIXELS:
            yield batch
            batch = []
        batch.append(task)
    yield batch
