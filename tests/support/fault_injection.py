"""A script that runs `extswap` with faults injected into its workers.

Pipeline faults are triggered by a request's seed. Tests control the other faults, and read which
seeds reached the pipeline, through files in the directory $FAULT_DIRECTORY.
"""

import os
import signal
import sys
import time
from pathlib import Path

SLOW_SEED = 900_001  # sleeps for 2 s
LONG_SEED = 900_002  # runs for 6 s, in LONG_STAGE_COUNT reported stages
HANG_ONCE_SEED = 900_003  # hangs the first time, and creates HUNG_FILE
CRASH_SEED = 900_004  # exits the process
RAISE_SEED = 900_005  # raises an unexpected exception
LONG_STAGE_COUNT = 12

SEEDS_FILE = "seeds"  # one line for each request that reached the pipeline
HUNG_FILE = "hung"
MAX_ROWS_FILE = "max_rows"  # synthesis runs out of memory above this batch size
START_KILL_COUNT_FILE = "start_kill_count"  # this many workers get SIGKILL during start-up


def get_launch_options(directory):
    """Return the keyword arguments that make a `Service` run this script."""
    return {"program": [__file__], "env": {"FAULT_DIRECTORY": str(directory)}}


def count_runs(directory, seed):
    return (directory / SEEDS_FILE).read_text().split().count(str(seed))


def inject_start_fault(directory):
    path = directory / START_KILL_COUNT_FILE
    if path.exists() and (remaining_count := int(path.read_text())):
        path.write_text(str(remaining_count - 1))
        os.kill(os.getpid(), signal.SIGKILL)


def inject_pipeline_faults(directory):
    import torch

    from extswap.networks.generator import SynthesisNetwork
    from extswap.pipelines.runner import PipelineRunner

    original_run, original_forward = PipelineRunner.run, SynthesisNetwork.forward

    def run_with_faults(self, slices, *arguments):
        seeds = [getattr(item.request, "seed", None) for item in slices]
        with (directory / SEEDS_FILE).open("a") as file:
            file.write("".join(f"{seed}\n" for seed in seeds))
        if SLOW_SEED in seeds:
            time.sleep(2)
        if LONG_SEED in seeds:
            (observer,) = arguments
            for _ in range(LONG_STAGE_COUNT):
                time.sleep(0.5)
                observer("decode", 0.5)
        if HANG_ONCE_SEED in seeds and not (directory / HUNG_FILE).exists():
            (directory / HUNG_FILE).touch()
            time.sleep(600)
        if CRASH_SEED in seeds:
            os._exit(3)
        if RAISE_SEED in seeds:
            raise ZeroDivisionError
        return original_run(self, slices, *arguments)

    def forward_with_memory_limit(self, ws):
        path = directory / MAX_ROWS_FILE
        if path.exists() and len(ws) > int(path.read_text()):
            raise torch.OutOfMemoryError
        return original_forward(self, ws)

    PipelineRunner.run, SynthesisNetwork.forward = run_with_faults, forward_with_memory_limit


if __name__ == "__mp_main__":  # multiprocessing imports the main script in each worker
    inject_start_fault(Path(os.environ["FAULT_DIRECTORY"]))
    inject_pipeline_faults(Path(os.environ["FAULT_DIRECTORY"]))
elif __name__ == "__main__":
    from extswap.cli import main

    sys.exit(main())
