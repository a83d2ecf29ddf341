"""Time this checkout and a baseline checkout side by side, through their public interfaces.

    python benchmarks/compare.py BASELINE_CHECKOUT [--rounds 4] [--filter 'swap.*HTTP']

Each checkout has one long-lived library process and one server, selected by PYTHONPATH. The two
alternate within each round, so that a drift in the machine's speed affects both equally.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from harness import Service, describe_machine, generate_adults, make_photo, measure_warm_median_s

import extswap

CURRENT_CHECKOUT = Path(__file__).resolve().parents[1]
LIBRARY_PROCESS_FLAG = "--library-process"
MIN_SAMPLE_S = 0.5  # shorter calls are repeated, and the sample is their median


@dataclass(frozen=True)
class Case:
    operation: str
    files: dict[str, str]  # request field -> file name in the input directory
    options: dict[str, object]


CASES = {
    "swap 512 px": Case("swap", {"source": "source.jpg", "target": "small.jpg"}, {}),
    "swap 12 MP": Case("swap", {"source": "source.jpg", "target": "large.jpg"}, {}),
    "swap 20 faces": Case(
        "swap", {"source": "source.jpg", "target": "group.jpg"}, {"target_face": "all"}
    ),
    "detect 12 MP": Case("detect", {"image": "large.jpg"}, {}),
    "generate": Case("generate", {}, {"seed": 1}),
    "generate 50": Case("generate", {}, {"seed": 1, "count": 50}),
    "project, 20 steps": Case("project", {"image": "small.jpg"}, {"steps": 20}),
    "morph of seeds": Case("morph", {}, {"start": 1, "end": 2}),
}
ROWS = [(name, interface) for name in CASES for interface in ("library", "HTTP")]
ROWS.append(("swap 512 px", "CLI"))


def write_inputs(input_directory: Path) -> None:
    source, *targets = generate_adults(extswap.ExtSwap(), 21)
    photos = {
        "source.jpg": make_photo((512, 512), [source], 512),
        "small.jpg": make_photo((512, 512), targets[:1], 512),
        "large.jpg": make_photo((4000, 3000), targets[:1], 1500),
        "group.jpg": make_photo((4000, 3000), targets, 700),
    }
    for name, data in photos.items():
        (input_directory / name).write_bytes(data)


def read_inputs(case: Case, input_directory: Path) -> dict[str, bytes]:
    return {field: (input_directory / name).read_bytes() for field, name in case.files.items()}


def measure_sample_s(function: Callable[[], object]) -> float:
    return measure_warm_median_s(function, MIN_SAMPLE_S)


def call_library(library, case: Case, files: dict[str, bytes]) -> None:
    if "count" in case.options:
        list(library.generate_many(**case.options))
    else:
        getattr(library, case.operation)(**files, **case.options)


def run_library_process(input_directory: Path) -> None:
    """Read one case name per line of standard input, and print its sample in seconds."""
    library = extswap.ExtSwap()
    for line in sys.stdin:
        case = CASES[line.strip()]
        files = read_inputs(case, input_directory)
        print(measure_sample_s(partial(call_library, library, case, files)), flush=True)


class Checkout:
    """The processes that run one checkout's code. Each starts on first use."""

    def __init__(self, root: Path, input_directory: Path, stack: ExitStack):
        self._input_directory = input_directory
        self._output_directory = Path(tempfile.mkdtemp(dir=input_directory))
        self._stack = stack
        source_paths = [str(root.resolve() / name) for name in ("service", "training")]
        self._variables = {"PYTHONPATH": os.pathsep.join(source_paths)}

    @cached_property
    def _library_process(self) -> subprocess.Popen:
        process = subprocess.Popen(
            [sys.executable, __file__, LIBRARY_PROCESS_FLAG, self._input_directory],
            env=os.environ | self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self._stack.enter_context(process)

    @cached_property
    def _service(self) -> Service:
        service = Service(self._output_directory, env=self._variables)
        self._stack.callback(service.close)
        return service.wait_until_ready()

    def measure_case_s(self, name: str, interface: str) -> float:
        if interface == "library":
            print(name, file=self._library_process.stdin, flush=True)
            if not (line := self._library_process.stdout.readline()):
                sys.exit(f"The library process exited during {name!r}.")
            return float(line)
        case = CASES[name]
        if interface == "CLI":
            return measure_sample_s(partial(self._run_command, case))
        files = read_inputs(case, self._input_directory)
        body = {"files": files, "data": case.options} if files else {"json": case.options}
        post = partial(self._service.http.post, f"/{case.operation}", **body)
        return measure_sample_s(lambda: post().raise_for_status())

    def _run_command(self, case: Case) -> None:
        arguments = [case.operation, *case.files.values(), "-o", self._output_directory / "out.jpg"]
        subprocess.run(
            [sys.executable, "-m", "extswap", *arguments],
            cwd=self._input_directory,
            env=os.environ | self._variables,
            check=True,
            stdout=subprocess.DEVNULL,
        )


def measure_medians_s(
    checkouts: list[Checkout], name: str, interface: str, round_count: int
) -> list[float]:
    """Return each checkout's median. The first round is a warm-up, and the order alternates."""
    samples_s = {checkout: [] for checkout in checkouts}
    for round_index in range(1 + round_count):
        for checkout in reversed(checkouts) if round_index % 2 else checkouts:
            samples_s[checkout].append(checkout.measure_case_s(name, interface))
    return [statistics.median(samples[1:]) for samples in samples_s.values()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("baseline_checkout", type=Path)
    parser.add_argument("--rounds", type=int, default=4, help="timed rounds per row")
    parser.add_argument(
        "--filter", type=re.compile, default="", help="regular expression for 'CASE INTERFACE'"
    )
    arguments = parser.parse_args()
    if not (arguments.baseline_checkout / "service/extswap").is_dir():
        parser.error(f"{arguments.baseline_checkout} has no service/extswap directory.")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}.")
    if not (rows := [row for row in ROWS if arguments.filter.search(" ".join(row))]):
        parser.error(f"--filter {arguments.filter.pattern!r} matches no row.")

    with ExitStack() as stack:
        input_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_inputs(input_directory)
        roots = arguments.baseline_checkout, CURRENT_CHECKOUT
        checkouts = [Checkout(root, input_directory, stack) for root in roots]
        print(f"{describe_machine()}; medians of {arguments.rounds} rounds\n")
        print("| Case | Interface | Baseline | Current | Current / baseline |")
        print("|---|---|---|---|---|")
        for name, interface in rows:
            baseline_s, current_s = measure_medians_s(checkouts, name, interface, arguments.rounds)
            cells = f"{1000 * baseline_s:.1f} ms | {1000 * current_s:.1f} ms"
            print(f"| {name} | {interface} | {cells} | {current_s / baseline_s:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == [LIBRARY_PROCESS_FLAG]:
        run_library_process(Path(sys.argv[2]))
    else:
        main()
