"""Training on several processes, and training that is killed."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from support.processes import wait_until

PROGRAM = str(Path(__file__).parents[2] / "support/eager_trainer.py")
GAN_OPTIONS = ["--resolution=16", "--width=16", "--batch=4", "--ada-kimg=0.1", "--device=cpu"]


def read_checkpoint(directory):
    """Weights, optimizer moments and the image count."""
    state = torch.load(directory / "checkpoint.pt")
    moments = [part["state"] for optimizer in state["optimisers"] for part in optimizer]
    return state["trained"], moments, state["clock"]["images"]


@pytest.mark.parametrize("command", ["gan", "swap"])
def test_two_ranks_keep_equal_weights(data, tmp_path, command):
    arguments = {
        "gan": [data, *GAN_OPTIONS, "--kimg=0.04"],
        "swap": ["--model=starter", "--samples=10", "--batch=2", "--kimg=0.016", "--device=cpu"],
    }[command]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, PROGRAM, command, *arguments, "-o", tmp_path], check=True)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first["modules"], second["modules"], atol=0, rtol=0)
    assert not torch.equal(first["random_numbers"], second["random_numbers"])


@pytest.mark.parametrize("read_on_demand", ["", "1"], ids=["in_memory", "prefetched"])
def test_killed_and_resumed_run_equals_uninterrupted_run(
    data, tmp_path, monkeypatch, read_on_demand
):
    monkeypatch.setenv("READ_ON_DEMAND", read_on_demand)
    command = [sys.executable, PROGRAM, "gan", data, *GAN_OPTIONS, "--kimg=0.08", "-o"]
    uninterrupted, killed = tmp_path / "uninterrupted", tmp_path / "killed"
    subprocess.run([*command, uninterrupted], check=True)
    log_path = killed / "log.jsonl"
    with subprocess.Popen([*command, killed]) as process:
        wait_until(lambda: log_path.exists() and log_path.read_text().count("\n") >= 6)
        process.kill()
    assert 0 < read_checkpoint(killed)[2] < 80
    subprocess.run([*command, killed], check=True)
    actual = read_checkpoint(killed)
    torch.testing.assert_close(actual, read_checkpoint(uninterrupted), atol=0, rtol=0)
    assert actual[0]["running.p"] > 0
