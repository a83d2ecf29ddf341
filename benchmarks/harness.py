"""Shared benchmark utilities: test photos, timing, charts and the tests' process helpers."""

import io
import json
import platform
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.processes import RedisServer, Service, wait_until

__all__ = [
    "RedisServer",
    "Service",
    "create_chart",
    "describe_machine",
    "generate_adults",
    "get_rss_mb",
    "make_photo",
    "measure_median_s",
    "read_training_log",
    "wait_until",
]


def describe_machine() -> str:
    return f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def get_rss_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 2**20


def generate_adults(library, count: int) -> list[Image.Image]:
    faces = (face for face in library.generate_many(100 * count, 1000) if face.age > 28)
    return [Image.open(io.BytesIO(next(faces).data)) for _ in range(count)]


def make_photo(size: tuple[int, int], portraits: list[Image.Image], portrait_size: int) -> bytes:
    """Return a JPEG of `portraits` in a grid, with noise so that it compresses like a photo."""
    image = portraits[0].crop((0, 0, portraits[0].width // 10, portraits[0].height)).resize(size)
    column_count = size[0] // portrait_size
    for index, portrait in enumerate(portraits):
        row, column = divmod(index, column_count)
        resized = portrait.resize((portrait_size, portrait_size), Image.Resampling.BICUBIC)
        image.paste(resized, (column * portrait_size, row * portrait_size))
    noise = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 1), np.int16)
    pixels = (np.asarray(image) + noise).clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "jpeg", quality=92)
    return file.getvalue()


def measure_duration_s(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_warm_median_s(
    function: Callable[[], object], min_total_s: float, min_run_count: int = 1
) -> float:
    """Time at least `min_run_count` calls and `min_total_s` seconds."""
    durations_s = []
    while len(durations_s) < min_run_count or sum(durations_s) < min_total_s:
        durations_s.append(measure_duration_s(function))
    return statistics.median(durations_s)


def measure_median_s(
    function: Callable[[], object], min_total_s: float = 2.5, min_run_count: int = 3
) -> float:
    """The same after one warm-up call."""
    function()
    return measure_warm_median_s(function, min_total_s, min_run_count)


def read_training_log(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


@contextmanager
def create_chart(output_path: Path | None, panel_count: int = 1, height: float = 3.2):
    """Yield matplotlib axes, then save them to `output_path` if it is set."""
    from matplotlib.figure import Figure  # in the optional `benchmarks` extra

    figure = Figure((max(6.5, 3.6 * panel_count), height), layout="constrained")
    axes = figure.subplots(1, panel_count)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    yield axes
    if output_path:
        figure.savefig(output_path, dpi=110)
