import pytest
import torch

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle
from extswap.ops.images import resize_images
from extswap_training import recipe
from extswap_training.engine.checkpoint import load_checkpoint
from extswap_training.trainers.curate import MomentMatchingLoss, measure_background_clutter
from support.training import ONE_STEP_MINUTES


def test_curate_continues_the_residual_keeps_synthesis_and_resumes(starter_run):
    recipe.run_stages(starter_run, {"curate": ONE_STEP_MINUTES})
    directory = starter_run.directory / "curate"
    assert load_checkpoint(recipe.create_trainer(starter_run, "curate"), directory).steps == 1
    initial = starter_run.start_bundle.load("generator")
    curated = Bundle(directory / "bundle").load("generator")
    change = curated.mapping.detour.out.weight - initial.mapping.detour.out.weight
    assert 0 < change.abs().max() < 1e-3
    torch.testing.assert_close(
        curated.synthesis.state_dict(), initial.synthesis.state_dict(), rtol=0, atol=0
    )


def test_moment_matching_recovers_mean_and_std_from_small_batches():
    loss = MomentMatchingLoss(3 + 2 * torch.randn(5000, 8))
    mean_and_std = torch.ones(2, 8, requires_grad=True)
    optimizer = torch.optim.Adam([mean_and_std], lr=0.005)
    for _ in range(1500):
        optimizer.zero_grad()
        loss(mean_and_std[0] + mean_and_std[1] * torch.randn(4, 8)).backward()
        optimizer.step()
    assert mean_and_std.mean(1).tolist() == pytest.approx([3, 2], abs=0.15)


def test_starter_residual_reduces_clutter_and_is_zero_without_truncation():
    generator, baseline = (Bundle(STARTER_DIRECTORY).load("generator") for _ in range(2))
    baseline.reset_truncation_residual(None)
    z = torch.randn(8, 256, generator=torch.Generator().manual_seed(0))
    for truncation in (0, 1, 1.5):
        assert torch.equal(generator.mapping(z, truncation), baseline.mapping(z, truncation))
    clutter, baseline_clutter = (
        measure_background_clutter(resize_images(x(z, 0.7), 128)).mean()
        for x in (generator, baseline)
    )
    assert clutter < 0.75 * baseline_clutter


def test_clutter_ignores_shading_and_the_face():
    images = torch.linspace(-0.3, 0.3, 256).expand(3, 3, 256, 256).clone()
    images[1, :, 120:136, 120:136] = images[2, :, 40:56, 8:24] = 1
    shading_only, spot_on_face, spot_on_background = measure_background_clutter(images)
    assert spot_on_face < 1.02 * shading_only
    assert spot_on_background > 1.5 * shading_only
