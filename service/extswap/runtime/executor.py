"""Runs networks on one device, in chunks that fit it."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor

from extswap.errors import OutOfMemory
from extswap.runtime.rows import Rows, concat_rows, count_rows, map_tensors, split_rows
from extswap.runtime.stages import report_stage, time_stage
from extswap.runtime.threads import WAIT_REPORT_INTERVAL_S, ThreadPool

CPU_MAX_CHUNK_SIZE = 8
CPU_MAX_SYNTHESIS_PIXELS = 4 * 256**2  # a larger chunk does not fit the cache
CPU_SPLIT_MAX_RESOLUTION = 256  # up to this resolution, one layer cannot keep all cores busy
MIN_DEFAULT_CHUNK_SIZE = 2  # two threads with one face each would mostly wait for the GIL


class DeviceExecutor:
    """A GPU runs one chunk at a time. A CPU runs two, if the generator's `resolution` is small.

    It knows nothing of requests: `RequestBatch` isolates their errors. It is thread-safe.
    """

    def __init__(
        self,
        device: torch.device,
        resolution: int,
        max_batch_size: int = 8,
        core_count: int | None = None,
    ):
        is_cpu = device.type == "cpu"
        self.device = device
        self.core_count = core_count or torch.get_num_threads()
        splits_cores = is_cpu and self.core_count > 1 and resolution <= CPU_SPLIT_MAX_RESOLUTION
        self._concurrency = 2 if splits_cores else 1
        self._device_slots = threading.Semaphore(self._concurrency)
        self.threads = ThreadPool(self.core_count, team_count=self._concurrency if is_cpu else 0)
        self._default_chunk_size = self._intensive_chunk_size = max_batch_size
        if is_cpu:
            cached_image_count = max(1, CPU_MAX_SYNTHESIS_PIXELS // resolution**2)
            self._default_chunk_size = min(max_batch_size, CPU_MAX_CHUNK_SIZE)
            self._intensive_chunk_size = min(self._default_chunk_size, cached_image_count)
        self.max_synthesis_pixels = self._intensive_chunk_size * resolution**2

    def run(
        self,
        stage: str,
        function: Callable[..., Rows],
        *inputs: Tensor | tuple,
        is_compute_intensive: bool = False,
    ) -> Rows:
        """Return `function(*inputs)`, computed without gradients. It must be row-wise.

        Inputs and outputs are on the CPU. `stage` names the call in metrics. Work that
        `is_compute_intensive`, as the generator's is, runs in smaller chunks on a CPU.
        """
        even_size = math.ceil(count_rows(inputs) / self._concurrency)
        if is_compute_intensive:
            chunk_size = min(even_size, self._intensive_chunk_size)
        else:
            chunk_size = min(max(even_size, MIN_DEFAULT_CHUNK_SIZE), self._default_chunk_size)
        run_chunk = partial(self._run_chunk, stage, function)
        return concat_rows(self.threads.map_network(run_chunk, split_rows(inputs, chunk_size)))

    def _run_chunk(self, stage: str, function: Callable[..., Rows], inputs: tuple) -> Rows:
        """Halve the chunk for as long as the device is out of memory."""
        with suppress(torch.OutOfMemoryError), self._acquire_device(), time_stage(stage):
            with torch.no_grad():
                outputs = function(*map_tensors(lambda tensor: tensor.to(self.device), inputs))
            return map_tensors(Tensor.cpu, outputs)
        if (row_count := count_rows(inputs)) == 1:
            raise OutOfMemory(f"{self.device} has too little memory to run {stage} on one face.")
        halves = split_rows(inputs, math.ceil(row_count / 2))
        return concat_rows([self._run_chunk(stage, function, half) for half in halves])

    @contextmanager
    def _acquire_device(self) -> Iterator[None]:
        while not self._device_slots.acquire(timeout=WAIT_REPORT_INTERVAL_S):
            report_stage("wait", WAIT_REPORT_INTERVAL_S)  # so that waiting is not taken for a hang
        try:
            yield
        finally:
            self._device_slots.release()
