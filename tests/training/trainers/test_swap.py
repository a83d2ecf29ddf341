"""`SwapTrainer`, continued from the starter."""

import torch

from extswap import ExtSwap
from extswap.bundles.catalog import STARTER_DIRECTORY, get_model_info
from extswap.networks.mapper import Mapper, MapperConfig
from extswap_training import recipe
from extswap_training.data.eyewear import make_temple_mask
from extswap_training.engine.checkpoint import load_checkpoint
from extswap_training.engine.trainer import Step
from extswap_training.trainers.swap.networks import add_age_gender_inputs
from support.images import get_mean_difference
from support.training import ONE_STEP_MINUTES


def train_one_step(run, stage_name, output_directory):
    recipe.run_stages(run, {stage_name: ONE_STEP_MINUTES})
    return ExtSwap(recipe.write_bundle(run, output_directory, "continued", "none").directory)


def test_polish_starts_from_the_same_faces_and_resumes(starter_run, tmp_path, library):
    models = library, train_one_step(starter_run, "polish", tmp_path / "out")
    assert 0 < get_mean_difference(*(x.generate(1, format="png").data for x in models)) < 2
    trainer = recipe.create_trainer(starter_run, "polish")
    assert load_checkpoint(trainer, starter_run.directory / "polish").steps == 1


def test_polish_has_no_identity_gradient_on_the_temples(starter_run, monkeypatch):
    trainer, calls = recipe.create_trainer(starter_run, "polish"), []
    synthesize_images = trainer._synthesize_images

    def record_images(batch, ws):
        outputs = synthesize_images(batch, ws)
        calls.append((batch, outputs[0]))
        return outputs

    monkeypatch.setattr(trainer, "_synthesize_images", record_images)
    loss = trainer.compute_losses(Step())["identity"]
    ((batch, images),) = calls
    gradient = torch.autograd.grad(loss, images)[0][batch.layout.mapped].abs().sum(1, keepdim=True)
    temples = make_temple_mask(batch.target_points, images.shape[-1]) == 1
    assert temples.sum() > 500
    assert gradient[temples].max() == 0 < gradient.max()


def test_finish_keeps_stored_latents_valid(starter_run, tmp_path, library, target):
    finished = train_one_step(starter_run, "finish", tmp_path / "out")
    starter_fingerprint = get_model_info(STARTER_DIRECTORY).fingerprint
    assert get_model_info(tmp_path / "out").fingerprint != starter_fingerprint
    latent = library.project(target, steps=0).latent
    assert finished.generate(latent=latent).data == library.generate(latent=latent).data


def test_new_age_gender_inputs_do_not_change_the_mapper_output():
    mapper = Mapper(MapperConfig(8, 8, 16, 4, 8))
    extended = add_age_gender_inputs(mapper)
    inputs = torch.randn(3, 8), torch.randn(3, 8), torch.randn(3, 2)
    assert extended.config.reads_looks
    torch.testing.assert_close(extended(*inputs), mapper(*inputs))
    torch.testing.assert_close(extended(*inputs[:2]), mapper(*inputs))
