"""The training loop, for one process or many: budget, checkpoints, logs and contact sheets."""

import json
import math
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from extswap.bundles.store import save_bundle
from extswap_training.engine import distributed
from extswap_training.engine.checkpoint import TrainingProgress, load_checkpoint, save_checkpoint
from extswap_training.engine.contact_sheets import save_contact_sheet
from extswap_training.engine.trainer import Step, Trainer
from extswap_training.errors import TrainingFailed

MIN_SAVE_INTERVAL_S, MAX_SAVE_INTERVAL_S = 60, 600
SAVE_TIME_FRACTION = 0.1  # the interval grows until saving takes at most this fraction of it


@dataclass(frozen=True)
class Budget:
    """Limits on the totals over all sessions of a run. The first one reached ends it."""

    minutes: float | None = None
    kimg: float | None = None

    def get_used_fraction(self, progress: TrainingProgress) -> float:
        time_fraction = progress.seconds / 60 / (self.minutes or math.inf)
        image_fraction = progress.images / 1000 / (self.kimg or math.inf)
        return min(1, max(time_fraction, image_fraction))


def _check_finite(is_finite: bool, subject: str, directory: Path) -> None:
    if not is_finite:
        raise TrainingFailed(f"{subject} is not finite. {directory} keeps the last checkpoint.")


def _run_step(
    trainer: Trainer, progress: TrainingProgress, budget_fraction: float, seed: int
) -> dict[str, float]:
    """Run one step and advance `progress`. Returns the losses, averaged over the ranks."""
    torch.manual_seed(distributed.get_step_seed(seed, progress.steps))
    start_time = time.perf_counter()
    losses = trainer.train_step(Step(progress.steps, progress.images, budget_fraction))
    values = torch.stack([loss.detach().float() for loss in losses.values()])
    torch.get_device_module(values.device).synchronize()
    values = torch.cat([values, values.new_tensor([time.perf_counter() - start_time])])
    distributed.average_tensors([values])  # the duration too, so all ranks save and stop together
    *loss_values, duration_s = values.tolist()
    progress.steps += 1
    progress.images += trainer.batch_size * distributed.get_world_size()
    progress.seconds += duration_s
    return dict(zip(losses, loss_values, strict=True))


def _export_bundle(trainer: Trainer, directory: Path, progress: TrainingProgress) -> None:
    networks, name = trainer.export_networks(), directory.resolve().name
    save_bundle(directory, networks, name=name, licence=trainer.licence, training=asdict(progress))


@torch.no_grad()
def _write_logs(
    trainer: Trainer, directory: Path, progress: TrainingProgress, losses: dict[str, float]
) -> None:
    torch.manual_seed(0)  # the same samples at every checkpoint
    scalars = losses | trainer.compute_metrics()
    with (directory / "log.jsonl").open("a") as log_file:
        print(json.dumps(asdict(progress) | scalars), file=log_file)
    contact_sheet = save_contact_sheet(trainer.render_samples(), directory / "sheet.png")
    with SummaryWriter(directory / "tensorboard") as writer:
        writer.add_image("samples", contact_sheet, progress.images, dataformats="HWC")
        for name, value in scalars.items():
            writer.add_scalar(name, value, progress.images)


def save_outputs(
    trainer: Trainer,
    directory: Path,
    bundle_directory: Path,
    progress: TrainingProgress,
    losses: dict[str, float],
) -> None:
    """Write the checkpoint, the bundle and the logs. Every rank must call this."""
    distributed.broadcast_tensors(trainer.modules.buffers())  # batch statistics differ by rank
    weights = trainer.modules.state_dict().values()
    _check_finite(all(x.isfinite().all() for x in weights), "A weight", directory)
    if distributed.is_main_rank():
        save_checkpoint(trainer, directory, progress)
        trainer.modules.eval()
        _export_bundle(trainer, bundle_directory, progress)
        _write_logs(trainer, directory, progress, losses)
        trainer.modules.train()
    distributed.wait_for_all_ranks()


def _get_save_interval_s(trainer: Trainer, save_duration_s: float) -> float:
    duration = next(trainer.modules.parameters()).new_tensor(save_duration_s)
    distributed.average_tensors([duration])
    return max(MIN_SAVE_INTERVAL_S, min(duration.item() / SAVE_TIME_FRACTION, MAX_SAVE_INTERVAL_S))


def _resume_run(trainer: Trainer, directory: Path) -> TrainingProgress:
    directory.mkdir(parents=True, exist_ok=True)
    progress = load_checkpoint(trainer, directory)
    if not distributed.is_equal_on_all_ranks(progress):
        raise TrainingFailed(f"The hosts see different checkpoints. All must share {directory}.")
    distributed.broadcast_tensors(trainer.modules.state_dict().values())
    return progress


def run_training(
    trainer: Trainer,
    directory: Path,
    budget: Budget,
    bundle_directory: Path | None = None,
    seed: int = 0,
) -> None:
    """Train until `budget` is used, resuming from the checkpoint in `directory` if there is one.

    The networks are exported to `bundle_directory`, which defaults to `directory`.
    """
    bundle_directory = bundle_directory or directory
    progress = _resume_run(trainer, directory)
    fraction = budget.get_used_fraction(progress)
    if fraction >= 1 and distributed.is_main_rank():  # the last export may have been interrupted
        _export_bundle(trainer, bundle_directory, progress)
    loss_history: dict[str, list[float]] = defaultdict(list)
    next_save_s = progress.seconds + MIN_SAVE_INTERVAL_S
    trainer.modules.train()
    with tqdm(
        desc=directory.name,
        total=1,
        initial=fraction,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=1,
        disable=not distributed.is_main_rank(),
    ) as progress_bar:
        while fraction < 1:
            for name, loss in _run_step(trainer, progress, fraction, seed).items():
                _check_finite(math.isfinite(loss), f"The {name} loss", directory)
                loss_history[name].append(loss)
            fraction = budget.get_used_fraction(progress)
            mean_losses = {name: fmean(values) for name, values in loss_history.items()}
            progress_bar.set_postfix(mean_losses, refresh=False)
            progress_bar.update(fraction - progress_bar.n)
            if fraction >= 1 or progress.seconds >= next_save_s:
                start_time = time.perf_counter()
                save_outputs(trainer, directory, bundle_directory, progress, mean_losses)
                save_duration_s = time.perf_counter() - start_time
                next_save_s = progress.seconds + _get_save_interval_s(trainer, save_duration_s)
                loss_history.clear()
    distributed.wait_for_all_ranks()
