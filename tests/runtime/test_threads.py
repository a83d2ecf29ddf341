"""How concurrent batches share cores."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from extswap.faces.yunet import load_yunet
from extswap.pipelines.runner import PipelineRunner
from extswap.runtime.executor import DeviceExecutor
from extswap.schemas.requests import DetectRequest
from extswap.schemas.slices import RequestSlice
from extswap.settings import Settings

CPU = torch.device("cpu")


def get_thread_counts(executor, row_count):
    def get_thread_count(x):
        return torch.full_like(x, torch.get_num_threads())

    return set(executor.run("count", get_thread_count, torch.arange(row_count)).tolist())


def test_single_chunk_uses_all_cores_and_concurrent_chunks_use_half():
    initial_count = torch.get_num_threads()
    small, large = (
        DeviceExecutor(CPU, resolution, 8, 2 * initial_count + 2) for resolution in (256, 1024)
    )
    assert get_thread_counts(small, 1) == get_thread_counts(large, 9) == {2 * initial_count + 2}
    assert get_thread_counts(small, 2) == {2 * initial_count + 2}
    assert get_thread_counts(small, 9) == {initial_count + 1}
    with small.threads.track_batch(), small.threads.track_batch():
        assert get_thread_counts(small, 1) == {initial_count + 1}
    with ThreadPoolExecutor(1) as new_thread:
        assert (
            new_thread.submit(torch.get_num_threads).result()
            == torch.get_num_threads()
            == initial_count
        )


def test_detector_uses_all_cores_only_without_concurrent_batch(source, monkeypatch):
    initial_count, thread_counts = torch.get_num_threads(), []
    runner = PipelineRunner(Settings(), "cpu", core_count=initial_count + 1)

    run_yunet = load_yunet(None)

    def record_thread_count(bgr):
        thread_counts.append(torch.get_num_threads())
        return run_yunet(bgr)

    monkeypatch.setattr("extswap.faces.analysis.load_yunet", lambda _: record_thread_count)
    [exclusive] = runner.run([RequestSlice(DetectRequest(image=source))])
    assert set(thread_counts) == {initial_count + 1}
    thread_counts.clear()
    with runner.executor.threads.track_batch():
        [concurrent] = runner.run([RequestSlice(DetectRequest(image=source))])
    assert set(thread_counts) == {initial_count}
    assert (
        [face.box for face in exclusive.result.faces]
        == [face.box for face in concurrent.result.faces]
        != []
    )


def test_detection_starts_no_extra_threads_in_worker(start_service, source):
    service = start_service(env={"OMP_NUM_THREADS": "2"}, devices="cpu").wait_until_ready()
    worker = service.get_newest_worker()
    assert service.http.post("/detect", files={"image": source[:200]}).status_code == 422
    initial_count = worker.num_threads()
    for _ in range(4):
        service.http.post("/detect", files={"image": source}).raise_for_status()
    assert worker.num_threads() == initial_count


def test_library_created_before_fork_works_in_child():
    code = """
import multiprocessing, extswap
library = extswap.ExtSwap(device="cpu")
def count_faces(n): return len(list(library.generate_many(n)))
with multiprocessing.get_context("fork").Pool(1) as pool: print(pool.apply(count_faces, [3]))
"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=90).strip() == b"3"
