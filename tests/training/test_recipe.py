"""The whole recipe at a tiny size, on generated faces and a random teacher."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch

from extswap import ExtSwap
from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle, save_bundle
from extswap_training import recipe
from extswap_training.engine.checkpoint import read_module_state
from extswap_training.engine.loop import run_training
from extswap_training.engine.trainer import Step
from extswap_training.errors import TrainingFailed
from support.images import get_mean_difference, open_bytes
from support.interfaces import run_training_command
from support.training import ONE_STEP_MINUTES, RELEASED_LAYOUTS, get_checkpoint_layout


def test_recipe_writes_released_checkpoint_layouts_and_a_bundle(tiny_run, tmp_path, monkeypatch):
    layouts = {}

    def record_layout_and_train(trainer, directory, *arguments):
        run_training(trainer, directory, *arguments)
        log_keys = sorted(json.loads((directory / "log.jsonl").read_text()))
        layouts[directory.name] = get_checkpoint_layout(trainer) | {"log": " ".join(log_keys)}

    monkeypatch.setattr(recipe, "run_training", record_layout_and_train)
    recipe.run_stages(tiny_run, dict.fromkeys(recipe.STAGE_NAMES, ONE_STEP_MINUTES))
    released = RELEASED_LAYOUTS["stages"]
    assert {name: layouts[name] for name in released} == released
    for stage in recipe.STAGES:
        directory = tiny_run.directory / stage.name
        assert (directory / "sheet.png").is_file()
        assert set(Bundle(directory / "bundle").manifest.networks.present) == set(stage.writes)

    bundle = recipe.write_bundle(tiny_run, tmp_path / "out", "tiny", "none")
    assert list(bundle.manifest.training["stages"]) == recipe.STAGE_NAMES
    assert ExtSwap(bundle.directory).generate(1).width == 64  # doubled once
    with pytest.raises(TrainingFailed, match="would be lost"):
        recipe.run_stages(tiny_run, {"generator": 10})


def test_polish_inherits_the_discriminators_of_finish(starter_run):
    recipe.run_stages(starter_run, {"finish": ONE_STEP_MINUTES})
    modules = recipe.create_trainer(starter_run, "polish").modules
    for key, finish_key in [("critic", "critics.0"), ("discriminator", "discriminator")]:
        expected = read_module_state(starter_run.directory / "finish", finish_key)
        torch.testing.assert_close(dict(modules[key].state_dict()), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("identity", ""),
        ("generator", "swap grow finish seeds polish curate"),
        ("mapper", "swap grow finish polish"),
        ("finish", "polish"),
        ("seeds", "polish curate"),
    ],
)
def test_stage_is_superseded_by_those_that_continue_it(name, expected):
    index = recipe.STAGE_NAMES.index(name)
    stage, *later_stages = recipe.STAGES[index:]
    actual = {later.name for later in later_stages if later.supersedes(stage)}
    assert actual == set(expected.split())


def test_grow_is_skipped_for_small_images_even_after_later_stages(tiny_run, data, tmp_path):
    for path in sorted(data.glob("*.jpg")):
        open_bytes(path.read_bytes()).resize((128, 128)).save(tmp_path / path.name)
    tiny_run.data_paths = [tmp_path]
    finish_bundle = tiny_run.directory / "finish/bundle"
    save_bundle(finish_bundle, {}, name="", licence="", training={"steps": 1})
    recipe.run_stages(tiny_run, {"grow": 1})
    assert recipe.read_stage_progress(tiny_run, "grow").steps == 0


@pytest.mark.usefixtures("without_pretrained_weights")
def test_starter_command_continues_from_the_shipped_bundle(
    data, teacher_path, tmp_path, source, target, library
):
    archive = shutil.make_archive(tmp_path / "faces", "zip", data)
    options = ["--teacher", teacher_path, "--run", tmp_path / "run", "-o", tmp_path / "out"]
    options += [f"--stage={name}={ONE_STEP_MINUTES}" for name in ("generator", "grow")]
    assert run_training_command("starter", archive, "--from", "starter", *options).exit_code == 0
    assert Bundle(tmp_path / "out").manifest.training["continued_from"]
    models = library, ExtSwap(tmp_path / "out")
    assert get_mean_difference(*(x.swap(source, target, output="aligned").data for x in models)) < 3


def test_run_rejects_a_different_start_model(tiny_run):
    starter_run, earlier_run = (
        dataclasses.replace(tiny_run, start_bundle=Bundle(directory))
        for directory in (STARTER_DIRECTORY, STARTER_DIRECTORY / "earlier")
    )
    (tiny_run.directory / "finish").mkdir(parents=True)
    (tiny_run.directory / "finish/checkpoint.pt").touch()  # no start.txt, as before release 0.4
    for _ in range(2):
        with pytest.raises(TrainingFailed, match="started from another model"):
            recipe.run_stages(starter_run, {})
        recipe.run_stages(earlier_run, {})


@pytest.mark.parametrize(
    ("name", "loss_key", "step_count"), [("landmarks", "points", 12), ("generator", "pixels", 36)]
)
def test_stage_reduces_its_loss(tiny_run, name, loss_key, step_count):
    trainer = recipe.create_trainer(tiny_run, name)
    half_lr_step, losses = Step(index=24), []
    for _ in range(step_count):
        torch.manual_seed(0)  # the same batch in every step
        losses.append(trainer.train_step(half_lr_step)[loss_key].item())
    assert np.mean(losses[-3:]) < 0.9 * np.mean(losses[:3])
