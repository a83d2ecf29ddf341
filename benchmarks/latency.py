"""Measure each operation's latency through the library, HTTP and the CLI, and peak memory.

python benchmarks/latency.py
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import (
    Service,
    describe_machine,
    generate_adults,
    get_rss_mb,
    make_photo,
    measure_duration_s,
    measure_median_s,
)

from extswap import ExtSwap

MEMORY_POLL_INTERVAL_S = 0.003


def measure_median_ms(function: Callable[[], object]) -> float:
    return 1000 * measure_median_s(function, min_total_s=2, min_run_count=1)


def measure_command_s(*arguments: object) -> float:
    command = [sys.executable, "-m", "extswap", *map(str, arguments)]
    return measure_duration_s(partial(subprocess.run, command, check=True, capture_output=True))


class LatencyBenchmark:
    def __init__(self, service: Service, directory: Path):
        self.service = service
        self.directory = directory
        self.library = ExtSwap()
        source, *targets = generate_adults(self.library, 21)
        self.source = make_photo((512, 512), [source], 512)
        self.targets = {
            "256 px": make_photo((256, 256), targets[:1], 256),
            "512 px": make_photo((512, 512), targets[:1], 512),
            "12 MP": make_photo((4000, 3000), targets[:1], 1500),
            "12 MP, 20 faces": make_photo((4000, 3000), targets, 700),
            "48 MP": make_photo((8000, 6000), targets[:1], 3000),
        }
        self.source_path, self.target_path = directory / "source.jpg", directory / "target.jpg"
        self.source_path.write_bytes(self.source)

    def post_request(self, route: str, **body) -> None:
        self.service.http.post(route, **body).raise_for_status()

    def measure_peak_mb(self, function: Callable[[], object]) -> float:
        """Return the peak total RSS of the API and its workers while `function` runs."""
        processes, peak_mb = self.service.get_process_tree(), 0.0
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(function)
            while not future.done():
                peak_mb = max(peak_mb, sum(map(get_rss_mb, processes)))
                time.sleep(MEMORY_POLL_INTERVAL_S)
        future.result()
        return peak_mb

    def report_memory(self) -> None:
        idle_mb = self.measure_peak_mb(partial(self.post_request, "/generate"))
        print(f"Idle worker: {get_rss_mb(self.service.get_newest_worker()):.0f} MB")
        for name, source in [("512 px", self.source), ("48 MP", self.targets["48 MP"])]:
            files = {"source": source, "target": self.targets["48 MP"]}
            swap = partial(self.post_request, "/swap", files=files)
            extra_mb, median_ms = self.measure_peak_mb(swap) - idle_mb, measure_median_ms(swap)
            print(f"{name} onto 48 MP over HTTP: {median_ms:.0f} ms, {extra_mb:.0f} MB extra")

    def report_row(self, label: str, call_library: Callable, command: list, **body) -> None:
        """`command` starts with the operation, which is also the route. `body` goes to httpx."""
        library_ms = measure_median_ms(call_library)
        http_ms = measure_median_ms(partial(self.post_request, f"/{command[0]}", **body))
        command_s = measure_command_s(*command)
        print(f"| {label} | {library_ms:.0f} ms | {http_ms:.0f} ms | {command_s:.1f} s |")

    def report_photo_operations(self, name: str, target: bytes) -> None:
        self.target_path.write_bytes(target)
        paths, target_face = [self.source_path, self.target_path], "all" if "faces" in name else 0
        self.report_row(
            f"swap onto {name}",
            partial(self.library.swap, self.source, target, target_face=target_face),
            ["swap", *paths, "-o", self.directory / "out.jpg", "--target-face", target_face],
            files={"source": self.source, "target": target},
            data={"target_face": target_face},
        )
        if name in ("256 px", "12 MP", "12 MP, 20 faces"):
            self.report_row(
                f"detect in {name}",
                partial(self.library.detect, target),
                ["detect", self.target_path],
                files={"image": target},
            )
        if name in ("256 px", "12 MP"):
            self.report_row(
                f"project from {name}",
                partial(self.library.project, target),
                ["project", self.target_path, "-o", self.directory / "out.json"],
                files={"image": target},
            )

    def report_morphs(self) -> None:
        for format in ("webp", "mp4"):
            self.report_row(
                f"morph two seeds to {format}",
                partial(self.library.morph, 1, 2, format=format),
                ["morph", 1, 2, "-o", self.directory / f"out.{format}"],
                json={"start": 1, "end": 2, "format": format},
            )
        self.target_path.write_bytes(target := self.targets["12 MP"])
        self.report_row(
            "morph 512 px to 12 MP",
            partial(self.library.morph, self.source, target),
            ["morph", self.source_path, self.target_path, "-o", self.directory / "out.webp"],
            files={"start": self.source, "end": target},
        )

    def report_generation(self) -> None:
        command = ["generate", "-o", self.directory / "out.jpg"]
        self.report_row("generate", self.library.generate, command)
        for count in (50, 250):
            self.report_row(
                f"generate {count}",
                lambda count=count: list(self.library.generate_many(count)),
                ["generate", "--count", count, "-o", self.directory / f"set{count}"],
                json={"count": count},
            )


def main(directory: Path) -> None:
    start_time = time.perf_counter()
    with closing(Service(directory)) as service:
        service.wait_until_ready()
        print(f"{describe_machine()}; ready in {time.perf_counter() - start_time:.1f} s")
        print(f"extswap --help: {measure_command_s('--help'):.1f} s")
        benchmark = LatencyBenchmark(service, directory)
        benchmark.report_memory()
        print("| Operation | Library | HTTP | CLI, with start-up |\n|---|---|---|---|")
        for name, target in benchmark.targets.items():
            benchmark.report_photo_operations(name, target)
        benchmark.report_morphs()
        benchmark.report_generation()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
