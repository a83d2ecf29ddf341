"""Measure requests per second under load, against the pipeline alone at its best batch size.

python benchmarks/throughput.py
"""

import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import httpx
from harness import (
    RedisServer,
    Service,
    describe_machine,
    generate_adults,
    get_rss_mb,
    make_photo,
    measure_median_s,
)

from extswap import ExtSwap
from extswap.pipelines.runner import PipelineRunner
from extswap.runtime.process import configure_process
from extswap.schemas.requests import GenerateRequest, Request, SwapRequest
from extswap.schemas.slices import RequestSlice

CLIENT_COUNT = 24
LOAD_DURATION_S = 4
ROUND_COUNT = 5  # each round measures every configuration, as a shared machine's speed drifts
BATCH_SIZES = (1, 4, 8, 16)


def find_fastest_batch(runner: PipelineRunner, request: Request) -> list[RequestSlice]:
    batches = [[RequestSlice(request)] * size for size in BATCH_SIZES]
    return min(
        batches, key=lambda batch: measure_median_s(partial(runner.run, batch), 1) / len(batch)
    )


def measure_pipeline_rate(runner: PipelineRunner, batch: list[RequestSlice]) -> float:
    start_time, result_count = time.perf_counter(), 0
    while time.perf_counter() < start_time + LOAD_DURATION_S:
        result_count += len(runner.run(batch))
    return result_count / (time.perf_counter() - start_time)


def measure_service_rate(service: Service, request: httpx.Request) -> float:
    """The clients share the server's cores, so they use http.client, which costs the least CPU."""
    body, completion_times, stop_requested = request.read(), [], threading.Event()

    def run_client() -> None:
        with closing(HTTPConnection("127.0.0.1", service.port)) as connection:
            while not stop_requested.is_set():
                connection.request("POST", request.url.path, body, dict(request.headers))
                response = connection.getresponse()
                content = response.read()
                assert response.status == 200, content
                completion_times.append(time.perf_counter())

    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        start_time = time.perf_counter()
        futures = [executor.submit(run_client) for _ in range(CLIENT_COUNT)]
        time.sleep(LOAD_DURATION_S)
        stop_requested.set()
    for future in futures:
        future.result()
    return len(completion_times) / (max(completion_times) - start_time)


def main(directory: Path) -> None:
    configure_process()  # as a worker does
    library = ExtSwap(max_batch_size=max(BATCH_SIZES))
    source, target = (make_photo((512, 512), [face], 512) for face in generate_adults(library, 2))
    files = {"source": source, "target": target}
    cases = {
        "swap, 512 px": (SwapRequest(**files), httpx.Request("POST", "/swap", files=files)),
        "generate": (GenerateRequest(seed=1), httpx.Request("POST", "/generate", json={"seed": 1})),
    }
    print(describe_machine())
    print("| Operation | Pipeline alone | Local broker | Redis |\n|---|---|---|---|")
    with ExitStack() as stack:
        redis = RedisServer(directory)
        stack.callback(redis.stop)
        services = [
            stack.enter_context(closing(Service(directory / name, **settings))).wait_until_ready()
            for name, settings in [("local", {}), ("redis", {"redis_url": redis.url})]
        ]
        for name, (request, http_request) in cases.items():
            batch = find_fastest_batch(library.runner, request)
            measurements = [partial(measure_pipeline_rate, library.runner, batch)]
            measurements += [partial(measure_service_rate, s, http_request) for s in services]
            rounds = [[measure() for measure in measurements] for _ in range(ROUND_COUNT)]
            pipeline_rate, *service_rates = map(statistics.median, zip(*rounds, strict=True))
            cells = " | ".join(f"{rate:.1f} ({rate / pipeline_rate:.0%})" for rate in service_rates)
            print(f"| {name} | {pipeline_rate:.1f}, in batches of {len(batch)} | {cells} |")
        print(f"Worker after the load: {get_rss_mb(services[0].get_newest_worker()):.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
