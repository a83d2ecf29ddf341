"""Checkpoints and the training loop, in one process."""

import pytest
import torch

from extswap_training import recipe
from extswap_training.engine.checkpoint import load_checkpoint
from extswap_training.engine.loop import Budget, run_training
from extswap_training.engine.trainer import Step
from extswap_training.errors import TrainingFailed
from support.training import ONE_STEP_MINUTES


@pytest.fixture
def directory(tiny_run):
    return tiny_run.directory / "landmarks"


@pytest.fixture
def trainer(tiny_run, directory):
    """A trainer with a checkpoint after one step."""
    trainer = recipe.create_trainer(tiny_run, "landmarks")
    trainer.grad_scaler = torch.amp.GradScaler("cpu", init_scale=8.0)
    run_training(trainer, directory, Budget(ONE_STEP_MINUTES), directory / "bundle")
    return trainer


def test_checkpoint_restores_weights_optimizer_scaler_and_progress(tiny_run, trainer, directory):
    resumed = recipe.create_trainer(tiny_run, "landmarks")
    resumed.grad_scaler = torch.amp.GradScaler("cpu")
    assert load_checkpoint(resumed, directory).steps == 1
    assert resumed.grad_scaler.get_scale() == 8
    for instance in (trainer, resumed):
        torch.manual_seed(1)
        instance.train_step(Step(index=50))
    torch.testing.assert_close(trainer.modules.state_dict(), resumed.modules.state_dict())
    recipe.run_stages(tiny_run, {"landmarks": ONE_STEP_MINUTES})
    assert recipe.read_stage_progress(tiny_run, "landmarks").steps == 1  # the budget is used


def test_checkpoint_has_format_1_keys_and_the_config(trainer, directory):
    state = torch.load(directory / "checkpoint.pt", weights_only=True)
    assert set(state) == {"version", "clock", "trained", "optimisers", "config", "grad_scaler"}
    assert (state["version"], set(state["clock"])) == (1, {"steps", "images", "seconds"})
    assert state["config"]["optimizer"]["lr"] == trainer.config.optimizer.lr


def test_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(trainer, directory):
    checkpoint = (directory / "checkpoint.pt").read_bytes()
    trainer.grad_scaler = None
    trainer.faces.age[:] = torch.nan
    with pytest.raises(TrainingFailed, match="not finite"):
        run_training(trainer, directory, Budget(minutes=10))
    assert (directory / "checkpoint.pt").read_bytes() == checkpoint
