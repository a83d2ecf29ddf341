"""StyleGAN2-ADA, at a tiny size."""

import dataclasses
import json

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from extswap import ExtSwap
from extswap.bundles.store import Bundle, save_bundle
from extswap.errors import InvalidParameter
from extswap.networks.generator import GeneratorConfig
from extswap_training.data.images import load_image_dataset
from extswap_training.engine.trainer import Step
from extswap_training.errors import TrainingFailed
from extswap_training.trainers.gan.config import make_auto_config, make_paper256_config
from extswap_training.trainers.gan.trainer import GanTrainer
from support.checkpoints import make_generator
from support.interfaces import run_training_command
from support.training import CPU, RELEASED_LAYOUTS, get_checkpoint_layout

pytestmark = pytest.mark.usefixtures("without_pretrained_weights")


@pytest.fixture
def make_trainer(data):
    def make_with_overrides(**overrides):
        torch.manual_seed(0)
        generator = GeneratorConfig(16, 16, 16, 2, channel_base=128, channel_max=16)
        config = dataclasses.replace(make_auto_config(16, 1, 4), generator=generator, **overrides)
        return GanTrainer(config, load_image_dataset([data], 16, CPU))

    return make_with_overrides


def test_checkpoint_layout_is_the_released_one(make_trainer):
    assert get_checkpoint_layout(make_trainer()) == RELEASED_LAYOUTS["gan"]


def test_fine_tuning_removes_the_truncation_residual(make_trainer):
    trainer = make_trainer()
    trainer.generator.reset_truncation_residual(4)
    fine_tuning = GanTrainer(trainer.config, trainer.dataset, trainer.generator)
    generator = fine_tuning.export_networks()["generator"]
    assert generator.config.detour_width is None and generator.mapping.detour is None


def test_presets_match_nvidia():
    auto, paper = make_auto_config(1024, 8, None), make_paper256_config(256, 8, None)
    assert (auto.batch_size, auto.learning_rate, auto.ema_kimg) == (32, 0.002, 10)
    assert auto.r1_gamma == pytest.approx(6.5536)
    assert (paper.batch_size, paper.r1_gamma, paper.generator.mapping_layers) == (64, 1, 8)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"ada_target": -2}, 0.32),
        ({"ada_target": 2}, 0),
        ({"augment_probability": 0.5, "ada_target": -2}, 0.5),
    ],
)
def test_probability_rises_while_the_mean_sign_exceeds_the_target(
    make_trainer, overrides, expected
):
    trainer = make_trainer(ada_kimg=0.1, **overrides)
    history = [trainer.train_step(Step(index, 4 * index)) for index in range(9)]
    assert history[-1]["p"].item() == pytest.approx(expected)
    assert [sum(key in losses for losses in history) for key in ("path", "r1")] == [3, 1]


def test_ema_has_the_configured_half_life(make_trainer):
    trainer = make_trainer(ema_kimg=0.004, ema_rampup=None)
    initial = trainer.generator_ema.synthesis.b4.const.clone()
    trainer.train_step(Step())
    midpoint = (initial + trainer.generator.synthesis.b4.const) / 2
    torch.testing.assert_close(trainer.generator_ema.synthesis.b4.const, midpoint)
    assert not torch.equal(initial, midpoint)


def test_styles_are_mixed_with_the_configured_probability(make_trainer):
    trainer = make_trainer()
    is_mixed = [not torch.equal(*trainer.sample_mixed_styles(1)[0, [0, -1]]) for _ in range(400)]
    assert sum(is_mixed) / 400 == pytest.approx(0.9, abs=0.05)


def test_command_writes_a_bundle_logs_and_samples(data, tmp_path):
    command = "gan", data, "-o", tmp_path, "--width", 16
    options = "--resolution", 16, "--batch", 4, "--kimg", 0.02, "--reference", data
    run_training_command(*command, *options)
    assert ExtSwap(tmp_path).generate(1).width == 16
    assert json.loads((tmp_path / "log.jsonl").read_text())["images"] == 20
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()
    assert {"p", "real_sign", "FID, resnet18.a1_in1k at 32 px"} <= set(tags["scalars"])
    assert tags["images"] == ["samples"]
    with pytest.raises(TrainingFailed, match="other networks"):
        run_training_command(*command, "--resolution", 32)


def test_fine_tuning_starts_from_a_bundle_and_never_overwrites_it(data, tmp_path):
    generator, start_directory = make_generator(), tmp_path / "start"
    save_bundle(start_directory, {"generator": generator}, name="s", licence="mine")
    command = "gan", data, "--from", start_directory, "--batch", 4, "--kimg", 0.008
    run_training_command(*command, "-o", tmp_path / "tuned")
    tuned = Bundle(tmp_path / "tuned")
    assert tuned.manifest.licence == "mine"
    change = tuned.load("generator").synthesis.b4.const - generator.synthesis.b4.const
    assert 0 < change.abs().max() < 0.01
    with pytest.raises(TrainingFailed, match="would be lost"):
        run_training_command(*command, "-o", start_directory)


@pytest.mark.parametrize(
    ("flag", "value"), [("--resolution", 48), ("--augment", "lots"), ("--augment", 2)]
)
def test_invalid_option_error_names_flag_and_value(data, tmp_path, flag, value):
    with pytest.raises(InvalidParameter, match=f"{flag}.*{value}"):
        run_training_command("gan", data, "-o", tmp_path, flag, value)
