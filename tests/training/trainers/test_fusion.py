"""The `fusion` stage."""

import shutil
from dataclasses import replace

import pytest
import torch

from extswap import ExtSwap
from extswap.bundles.store import save_bundle
from extswap.networks.generator import Generator, GeneratorConfig
from extswap.networks.mapper import Mapper
from extswap_training import recipe
from extswap_training.engine.trainer import Step
from support.training import ONE_STEP_MINUTES


@pytest.fixture
def other_model_run(starter_run, tmp_path):
    """A run from a model with its own fp32 generator and mapper, and no fusion network."""
    starter = starter_run.start_bundle
    networks = {name: starter.load(name) for name in ("identity", "attributes", "landmarks")}
    config = GeneratorConfig(32, 16, 16, mapping_layers=1, channel_base=256, channel_max=16)
    mapper_config = replace(starter.load("mapper").config, num_ws=config.num_ws, w_dim=16)
    networks |= {"generator": Generator(config), "mapper": Mapper(mapper_config)}
    bundle = save_bundle(tmp_path / "other", networks, name="other", licence="")
    return replace(starter_run, start_bundle=bundle)


def test_stage_adds_network_and_leaves_others_unchanged(other_model_run, tmp_path):
    recipe.run_stages(other_model_run, {"fusion": ONE_STEP_MINUTES})
    bundle = recipe.write_bundle(other_model_run, tmp_path / "out", "out", "none")
    entries = bundle.manifest.networks.present
    assert entries.pop("fusion")
    assert entries == other_model_run.start_bundle.manifest.networks.present
    assert ExtSwap(bundle.directory).runner.components.has_fusion


def test_new_network_learns_to_keep_eyes_and_mouth(starter_run, fusionless_library):
    start_bundle = fusionless_library.runner.components.bundles["generator"]
    trainer = recipe.create_trainer(replace(starter_run, start_bundle=start_bundle), "fusion")
    trainer.batch_size, losses = 2, []
    for _ in range(10):
        torch.manual_seed(0)  # the same batch in every step
        losses.append(trainer.train_step(Step(index=50))["correlation"].item())
    assert losses[-1] < 0.8 * losses[0]


def test_minors_are_never_sampled(starter_run, data, tmp_path):
    rows = (data / "labels.csv").read_text("utf-8-sig").splitlines()
    directory = shutil.copytree(data, tmp_path / "mixed")
    relabeled = [
        f"{row.split(',')[0]},{12 if index else 40},0.5" for index, row in enumerate(rows[1:])
    ]
    (directory / "labels.csv").write_text("\n".join([rows[0], *relabeled]))
    sampler = recipe.create_trainer(replace(starter_run, data_paths=[directory]), "fusion").sampler
    batch = sampler.sample_batch(8)
    assert (sampler.faces.age[batch.source_indices] == 40).all()
    torch.testing.assert_close(batch.target.encoder, batch.target.encoder[:1].expand(8, -1))
