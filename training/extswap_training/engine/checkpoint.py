"""Checkpoint format 1.

Keys: `version`, `clock` (a `TrainingProgress`), `trained` (the state of `Trainer.modules`) and
`optimisers`. Optional keys: `config` and `grad_scaler`.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from extswap.bundles.manifest import MANIFEST_FILE, read_manifest
from extswap.bundles.store import open_atomically
from extswap_training.engine.trainer import Trainer
from extswap_training.errors import TrainingFailed

CHECKPOINT_FILE = "checkpoint.pt"
CHECKPOINT_VERSION = 1


@dataclass
class TrainingProgress:
    """Totals over all sessions of a run. The field names are stored in checkpoints and logs."""

    steps: int = 0
    images: int = 0
    seconds: float = 0.0


def read_exported_progress(bundle_directory: Path) -> TrainingProgress:
    """The progress at which a run last exported its bundle. Zero if it has not."""
    if not (bundle_directory / MANIFEST_FILE).exists():
        return TrainingProgress()
    return TypeAdapter(TrainingProgress).validate_python(read_manifest(bundle_directory).training)


def check_output_directory(directory: Path) -> None:
    """Refuse to train in a bundle that is not a run's output."""
    if (directory / MANIFEST_FILE).exists() and not (directory / CHECKPOINT_FILE).exists():
        raise TrainingFailed(
            f"{directory} contains a model, which would be lost. Pass a new directory as --out."
        )


def save_checkpoint(trainer: Trainer, directory: Path, progress: TrainingProgress) -> None:
    state = {
        "version": CHECKPOINT_VERSION,
        "clock": asdict(progress),
        "trained": trainer.modules.state_dict(),
        "optimisers": [optimizer.state_dict() for optimizer in trainer.optimizers],
        "config": asdict(trainer.config),
    }
    if trainer.grad_scaler and trainer.grad_scaler.is_enabled():
        state["grad_scaler"] = trainer.grad_scaler.state_dict()
    with open_atomically(directory / CHECKPOINT_FILE) as file:
        torch.save(state, file)


def _read_checkpoint(directory: Path) -> dict[str, Any] | None:
    path = directory / CHECKPOINT_FILE
    if not path.exists():
        return None
    state = torch.load(path, map_location="cpu", weights_only=True)
    if state["version"] != CHECKPOINT_VERSION:
        raise TrainingFailed(
            f"{path} has format {state['version']}, from a newer release. "
            f"This release reads format {CHECKPOINT_VERSION}."
        )
    return state


def load_checkpoint(trainer: Trainer, directory: Path) -> TrainingProgress:
    """Restore `trainer` from the checkpoint in `directory`, if there is one."""
    state = _read_checkpoint(directory)
    if state is None:
        return TrainingProgress()
    try:
        trainer.modules.load_state_dict(state["trained"])
        for optimizer, optimizer_state in zip(trainer.optimizers, state["optimisers"], strict=True):
            optimizer.load_state_dict(optimizer_state)
            if "config" not in state:
                optimizer.scale_moments(1 / trainer.legacy_gradient_scale)
    except (RuntimeError, ValueError) as error:
        raise TrainingFailed(
            f"{directory / CHECKPOINT_FILE} contains other networks. Resume with the options that "
            f"started the run, or train in a new directory. Cause: {shorten(str(error), 200)}"
        ) from error
    if trainer.grad_scaler and "grad_scaler" in state:
        trainer.grad_scaler.load_state_dict(state["grad_scaler"])
    return TrainingProgress(**state["clock"])


def read_module_state(directory: Path, module_key: str) -> dict[str, Tensor]:
    """The state of one of `Trainer.modules`. Empty if `directory` has no checkpoint."""
    state, prefix = _read_checkpoint(directory), f"{module_key}."
    weights = state["trained"] if state else {}
    return {key.removeprefix(prefix): x for key, x in weights.items() if key.startswith(prefix)}
