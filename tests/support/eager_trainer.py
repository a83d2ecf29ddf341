"""`extswap-train`, patched to save at every step, always raise p, and dump each rank's state.

With the environment variable READ_ON_DEMAND, no dataset is kept in memory.
"""

import dataclasses
import math
import os

import torch

from extswap_training import cli
from extswap_training.data import images
from extswap_training.engine import distributed, loop
from extswap_training.trainers.gan import launch

save_outputs, resolve_config = loop.save_outputs, launch.resolve_config


def save_outputs_and_rank_state(trainer, directory, *arguments):
    random_numbers = torch.rand(4)
    save_outputs(trainer, directory, *arguments)
    state = {"modules": trainer.modules.state_dict(), "random_numbers": random_numbers}
    torch.save(state, directory / f"rank{distributed.get_rank()}.pt")


if __name__ == "__main__":
    loop.save_outputs = save_outputs_and_rank_state
    loop.MIN_SAVE_INTERVAL_S, loop.SAVE_TIME_FRACTION = 0, math.inf
    launch.resolve_config = lambda *args: dataclasses.replace(resolve_config(*args), ada_target=-2)
    if os.environ.get("READ_ON_DEMAND"):
        images.MAX_IN_MEMORY_BYTES = 0
    cli.main()
