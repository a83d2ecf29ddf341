"""Send mixed requests through Redis at twice the capacity, and kill the worker every minute.

    python benchmarks/soak.py [REQUEST_COUNT]

Exits with an error unless every request gets exactly one correct response and Redis ends empty.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from harness import (
    RedisServer,
    Service,
    describe_machine,
    generate_adults,
    get_rss_mb,
    make_photo,
    wait_until,
)

from extswap import ExtSwap

KILL_INTERVAL_S = 60
MEMORY_SAMPLE_INTERVAL_S = 20
CAPACITY_CLIENT_COUNT, CAPACITY_DURATION_S = 24, 15
REQUEST_WEIGHTS = {"swap": 4, "generate": 3, "detect": 2, "truncated": 1}
EXPECTED_OUTCOMES = {"swap": "ok", "generate": "ok", "detect": "ok", "truncated": "bad_image"}


class RequestRecord(NamedTuple):
    kind: str  # a key of REQUEST_WEIGHTS
    outcome: str  # "ok", "wrong_seed", an error code or an exception's name
    latency_s: float


class SoakTest:
    def __init__(self, service: Service, redis: RedisServer):
        self.service, self.redis = service, redis
        portraits = generate_adults(ExtSwap(), 4)
        self.photos = [make_photo((512, 512), [portrait], 512) for portrait in portraits]
        self.memory_mb: dict[str, list[int]] = {"API": [], "worker": [], "Redis": []}
        self.kill_count = 0

    async def send_request(self, seed: int) -> RequestRecord:
        rng = random.Random(seed)
        (kind,) = rng.choices(list(REQUEST_WEIGHTS), list(REQUEST_WEIGHTS.values()))
        source, target = rng.sample(self.photos, 2)
        route, body = {
            "swap": ("/swap", {"files": {"source": source, "target": target}}),
            "generate": ("/generate", {"json": {"seed": seed}}),
            "detect": ("/detect", {"files": {"image": source}}),
            "truncated": ("/detect", {"files": {"image": source[: len(source) // 2]}}),
        }[kind]
        start_time = time.perf_counter()
        try:  # one connection per request, to simulate independent clients
            async with httpx.AsyncClient(timeout=90, verify=False, trust_env=False) as client:
                response = await client.post(self.service.url + route, **body)
        except httpx.HTTPError as error:
            outcome = type(error).__name__
        else:
            outcome = "ok" if response.is_success else response.json()["code"]
            if response.headers.get("x-seed", str(seed)) != str(seed):
                outcome = "wrong_seed"
        return RequestRecord(kind, outcome, time.perf_counter() - start_time)

    async def measure_capacity(self) -> float:
        """Return the requests per second that closed-loop clients reach."""
        completed_count, start_time = 0, time.perf_counter()

        async def run_client(client_index: int) -> None:
            nonlocal completed_count
            while time.perf_counter() - start_time < CAPACITY_DURATION_S:
                await self.send_request(10**6 + client_index + 100 * completed_count)
                completed_count += 1

        await asyncio.gather(*map(run_client, range(CAPACITY_CLIENT_COUNT)))
        return completed_count / (time.perf_counter() - start_time)

    def sample_memory(self) -> None:
        processes = {
            "API": psutil.Process(self.service.process.pid),
            "worker": self.service.get_newest_worker(),
            "Redis": psutil.Process(self.redis.process.pid),
        }
        for name, process in processes.items():
            with suppress(psutil.NoSuchProcess):
                self.memory_mb[name].append(round(get_rss_mb(process)))

    async def kill_workers_periodically(self) -> None:
        while True:
            for _ in range(KILL_INTERVAL_S // MEMORY_SAMPLE_INTERVAL_S):
                await asyncio.sleep(MEMORY_SAMPLE_INTERVAL_S)
                self.sample_memory()
            self.service.get_newest_worker().kill()
            self.kill_count += 1

    async def run_load(self, request_count: int) -> list[RequestRecord]:
        capacity = await self.measure_capacity()
        print(f"{describe_machine()}; capacity {capacity:.1f} requests/s")
        kill_task = asyncio.create_task(self.kill_workers_periodically())
        request_tasks, start_time = [], time.perf_counter()
        for index in range(request_count):
            await asyncio.sleep(start_time + index / (2 * capacity) - time.perf_counter())
            request_tasks.append(asyncio.create_task(self.send_request(index)))
        records = await asyncio.gather(*request_tasks)
        kill_task.cancel()
        elapsed_s = time.perf_counter() - start_time
        print(f"{request_count} requests in {elapsed_s:.0f} s; {self.kill_count} kills")
        print(f"MB every {MEMORY_SAMPLE_INTERVAL_S} s: {self.memory_mb}")
        return records


def report_latencies(records: list[RequestRecord]) -> None:
    for outcome, count in Counter(record.outcome for record in records).items():
        latencies_s = [record.latency_s for record in records if record.outcome == outcome]
        median_s = statistics.median(latencies_s)
        print(f"{outcome}: {count}, median {median_s:.3f} s, max {max(latencies_s):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request_count", type=int, nargs="?", default=5000)
    request_count = parser.parse_args().request_count
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = RedisServer(directory)
        stack.callback(redis.stop)
        service = stack.enter_context(closing(Service(directory, redis_url=redis.url)))
        records = asyncio.run(SoakTest(service.wait_until_ready(), redis).run_load(request_count))
        report_latencies(records)
        wait_until(lambda: not service.get_metric("extswap_queue_depth"))
        request_ids = Counter(event["request_id"] for event in service.get_log_events("request"))
        max_response_count, leaked_keys = max(request_ids.values()), redis.list_data_keys()
    print(f"Most responses to one request: {max_response_count}; keys in Redis: {leaked_keys}")
    all_correct = all(r.outcome in (EXPECTED_OUTCOMES[r.kind], "overloaded") for r in records)
    sys.exit(not all_correct or max_response_count > 1 or bool(leaked_keys))


if __name__ == "__main__":
    main()
