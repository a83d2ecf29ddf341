"""The two presets of `extswap-train swap`."""

import copy

import pytest
import torch
from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as ms_ssim

from extswap import ExtSwap
from extswap.bundles.catalog import STARTER_DIRECTORY, get_model_info
from extswap.bundles.components import ModelComponents
from extswap.bundles.store import save_bundle
from extswap.networks.attributes import AttributeConfig
from extswap.networks.generator import Generator, GeneratorConfig
from extswap_training.engine.checkpoint import TrainingProgress, load_checkpoint, save_checkpoint
from extswap_training.engine.trainer import Step
from extswap_training.errors import TrainingFailed
from extswap_training.trainers.common.frozen import FrozenNetworks
from extswap_training.trainers.fast_mapper import FastMapperConfig, FastMapperTrainer
from extswap_training.trainers.paper_mapper import (
    PaperMapperConfig,
    PaperMapperTrainer,
    compute_reconstruction_loss,
    compute_squared_landmark_loss,
)
from support.interfaces import run_training_command
from support.training import CPU, RELEASED_LAYOUTS, get_checkpoint_layout

pytestmark = pytest.mark.usefixtures("without_pretrained_weights")


@pytest.fixture(scope="module")
def frozen():
    return FrozenNetworks(ModelComponents(STARTER_DIRECTORY, CPU))


def test_paper_losses_match_their_formulas():
    points = torch.rand(2, 79, 3)
    shifted = points + torch.tensor([3, 4, 9]) / 256  # 5 px, and depth, which is ignored
    assert compute_squared_landmark_loss(shifted, points).item() == pytest.approx(68 * 25, rel=1e-4)

    target = torch.rand(1, 3, 256, 256)
    result = 0.8 * target + 0.1 * torch.rand_like(target)
    similarity = ms_ssim(result, target, data_range=1.0)
    expected = 0.84 * (1 - similarity) + 0.16 * (result - target).abs().mean()
    actual = compute_reconstruction_loss(2 * result - 1, 2 * target - 1)
    torch.testing.assert_close(actual, expected)
    assert compute_reconstruction_loss(target, target).item() == pytest.approx(0, abs=1e-5)


def test_paper_preset_reduces_losses_and_keeps_frozen_networks_unchanged(frozen):
    config = PaperMapperConfig(batch_size=2, encoder=AttributeConfig(input_size=64))
    trainer = PaperMapperTrainer(frozen, config)
    assert get_checkpoint_layout(trainer) == RELEASED_LAYOUTS["paper"]
    assert (len(trainer.training_latents), len(trainer.validation_latents)) == (56_000, 14_000)
    assert [optimizer.config.lr for optimizer in trainer.optimizers] == [6e-6, 6e-6, 2e-5]
    assert trainer.optimizers[2].torch_optimizers[0].defaults["betas"] == (0.9, 0.999)
    networks = torch.nn.ModuleList([frozen.generator, frozen.identity, frozen.landmarks])
    frozen_state, initial_modules = copy.deepcopy((networks.state_dict(), trainer.modules))

    history = []
    for index in range(6):
        torch.manual_seed(0)  # with the same faces, a few steps suffice
        history.append(trainer.train_step(Step(index)))
    assert ["reconstruction" in losses for losses in history] == [True, True, False] * 2
    assert history[4]["identity"] < history[0]["identity"]
    assert history[4]["landmarks"] < history[0]["landmarks"]
    torch.testing.assert_close(networks.state_dict(), frozen_state, atol=0, rtol=0)
    for key, module in trainer.modules.items():
        assert not torch.equal(next(module.parameters()), next(initial_modules[key].parameters()))


def test_paper_preset_steps_at_1024_px(tmp_path):
    generator = Generator(GeneratorConfig(1024, channel_base=4096, channel_max=16))
    save_bundle(tmp_path, {"generator": generator}, name="narrow", licence="")
    config = PaperMapperConfig(batch_size=1, sample_count=10, same_face_fraction=1)
    trainer = PaperMapperTrainer(FrozenNetworks(ModelComponents(tmp_path, CPU)), config)
    assert all(loss.isfinite() for loss in trainer.train_step(Step()).values())
    assert trainer.mapper.layers[0].in_features == 2304
    assert trainer.mapper.layers[-1].out_features == 18 * 512


def test_fast_preset_reduces_the_warm_start_loss(frozen):
    trainer = FastMapperTrainer(frozen, FastMapperConfig(batch_size=2, sample_count=40))
    assert get_checkpoint_layout(trainer) == RELEASED_LAYOUTS["fast"]
    losses = []
    for _ in range(15):
        torch.manual_seed(0)  # the same faces in every step
        losses.append(trainer.train_step(Step(50))["anchor"].item())
    assert losses[-1] < 0.8 * losses[0]


def test_fast_preset_removes_the_loss_scale_only_from_checkpoints_without_config(frozen, tmp_path):
    def get_moments():
        adam, muon = (part["state"][0] for part in trainer.optimizers[1].state_dict())
        return [x.clone() for x in (adam["exp_avg"], adam["exp_avg_sq"], muon["momentum_buffer"])]

    trainer = FastMapperTrainer(frozen, FastMapperConfig(batch_size=2, sample_count=10))
    trainer.train_step(Step())
    moments = get_moments()
    save_checkpoint(trainer, tmp_path, TrainingProgress())
    load_checkpoint(trainer, tmp_path)
    torch.testing.assert_close(get_moments(), moments, atol=0, rtol=0)

    state = torch.load(tmp_path / "checkpoint.pt")
    del state["config"]
    torch.save(state, tmp_path / "checkpoint.pt")
    load_checkpoint(trainer, tmp_path)
    expected = [x / scale for x, scale in zip(moments, (256, 256**2, 256), strict=True)]
    torch.testing.assert_close(get_moments(), expected, atol=0, rtol=0)


def test_command_writes_a_model_with_the_same_latent_tag(tmp_path, source, target):
    options = "-o", tmp_path, "--samples", 12, "--batch", 2, "--kimg", 0.016
    run_training_command("swap", "--model", "starter", *options)
    trained, starter = get_model_info(tmp_path), get_model_info(STARTER_DIRECTORY)
    assert trained.generator_fingerprint == starter.generator_fingerprint
    assert trained.fingerprint != starter.fingerprint
    assert ExtSwap(tmp_path).swap(source, target).width == 256


def test_resuming_with_another_generator_is_rejected(tmp_path):
    options = "-o", tmp_path, "--samples", 12, "--batch", 2, "--kimg", 0.002
    run_training_command("swap", "--model", STARTER_DIRECTORY / "earlier", *options)
    fingerprint = get_model_info(tmp_path).fingerprint
    with pytest.raises(TrainingFailed, match="another generator"):
        run_training_command("swap", "--model", "starter", *options)
    run_training_command("swap", "--model", tmp_path, *options)
    assert get_model_info(tmp_path).fingerprint == fingerprint
