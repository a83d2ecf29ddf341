"""Chunking, out-of-memory recovery and device access."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from extswap import ExtSwap
from extswap.errors import OutOfMemory
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.stages import observe_stages
from support.images import get_mean_difference

CPU = torch.device("cpu")


@pytest.mark.parametrize("core_count", [1, 2])
@pytest.mark.parametrize("max_row_count", [1, 3, 8])
def test_chunking_and_out_of_memory_retries_preserve_row_order(core_count, max_row_count):
    def double(x):
        if len(x) > max_row_count:
            raise torch.OutOfMemoryError
        return 2 * x, -x

    executor = DeviceExecutor(CPU, 256, 8, core_count)
    for count in (1, 2, 7, 21):
        x = torch.arange(count)
        torch.testing.assert_close(executor.run("double", double, x), [2 * x, -x])
    max_row_count = 0
    with pytest.raises(OutOfMemory):
        executor.run("double", double, x)


def test_wait_stage_is_reported_only_while_queued():
    executor, barrier, reported = (
        DeviceExecutor(CPU, 256, 8, 2),
        threading.Barrier(3),
        threading.Event(),
    )
    slow_stages, rows = [], torch.arange(2)

    def block(x):
        barrier.wait(30)
        assert reported.wait(30)
        return x

    def run_slow_batch():
        with observe_stages(lambda name, _: slow_stages.append(name)):
            executor.run("slow", block, rows, is_compute_intensive=True)

    with ThreadPoolExecutor(1) as caller:
        future = caller.submit(run_slow_batch)
        barrier.wait(30)
        with observe_stages(lambda name, _: name == "wait" and reported.set()):
            executor.run("queued", lambda x: x, rows)
        future.result()
    assert slow_stages == ["slow", "slow"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_results_match_cpu(library, source, target):
    gpu = ExtSwap(device="cuda")
    for operation in (lambda m: m.generate(1, format="png"), lambda m: m.swap(source, target)):
        assert get_mean_difference(operation(gpu).data, operation(library).data) < 2
    gpu_error, cpu_error = (model.project(target, steps=10).error for model in (gpu, library))
    assert gpu_error == pytest.approx(cpu_error, rel=0.1)
