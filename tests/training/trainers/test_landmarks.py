"""The `landmarks` stage, with and without the confidence head."""

import dataclasses

import torch

from extswap.bundles.store import Bundle
from extswap.networks.landmarks import LandmarkConfig
from extswap_training import recipe
from extswap_training.engine.checkpoint import load_checkpoint
from extswap_training.engine.trainer import Step
from extswap_training.trainers.common.context import Preset
from support.training import ONE_STEP_MINUTES, RELEASED_LAYOUTS, get_checkpoint_layout


def test_new_network_learns_a_confidence(tiny_run):
    tiny_run.preset = Preset(landmarks=LandmarkConfig(64, has_confidence=True))
    trainer, losses = recipe.create_trainer(tiny_run, "landmarks"), []
    for _ in range(12):
        torch.manual_seed(0)  # the same batch in every step
        losses.append(trainer.train_step(Step(index=24))["confidence"].item())
    assert losses[-1] < 0.8 * losses[0]


def test_headless_checkpoint_resumes_and_its_bundle_gains_a_head(tiny_run, tmp_path):
    recipe.run_stages(tiny_run, {"landmarks": ONE_STEP_MINUTES})
    tiny_run.preset, directory = Preset(), tiny_run.directory / "landmarks"
    resumed = recipe.create_trainer(tiny_run, "landmarks")
    assert load_checkpoint(resumed, directory).steps == 1
    assert get_checkpoint_layout(resumed).items() <= RELEASED_LAYOUTS["stages"]["landmarks"].items()

    bundle = Bundle(directory / "bundle")
    new_run = dataclasses.replace(tiny_run, directory=tmp_path / "new", start_bundle=bundle)
    network = recipe.create_trainer(new_run, "landmarks").network
    assert network.config.has_confidence
    assert torch.equal(network.heatmaps.weight, bundle.load("landmarks").heatmaps.weight)
