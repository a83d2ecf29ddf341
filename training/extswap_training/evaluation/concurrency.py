"""Evaluation of two items at a time, each on half of the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from tqdm import tqdm

from extswap.runtime.executor import CPU_SPLIT_MAX_RESOLUTION
from extswap.runtime.threads import initialize_thread

Input = TypeVar("Input")
Output = TypeVar("Output")


def _limit_torch_threads(thread_count: int) -> None:
    initialize_thread()  # if it ran later, it would override the next line
    torch.set_num_threads(thread_count)


def map_concurrently(
    function: Callable[[Input], Output], items: Sequence[Input], resolution: int, description: str
) -> list[Output]:
    """Map `function` in order, with a progress bar. `resolution` is the generator's.

    The cores are split as `DeviceExecutor` splits them. A network therefore has the same thread
    count whether or not two calls overlap, and its rounding does not depend on timing.
    """
    core_count = torch.get_num_threads()
    if core_count == 1 or resolution > CPU_SPLIT_MAX_RESOLUTION:
        return [function(item) for item in tqdm(items, description, disable=None)]
    executor = ThreadPoolExecutor(2, "evaluation", _limit_torch_threads, (core_count // 2,))
    try:
        return list(tqdm(executor.map(function, items), description, len(items), disable=None))
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)  # the workers also changed the default of new threads
