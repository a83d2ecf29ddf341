import math
from unittest import mock

import pytest
import torch
from torch.nn import functional as F

from extswap.networks.generator import Generator, GeneratorConfig
from extswap.ops import dispatch, tiling
from extswap.runtime.devices import move_to_device

CONFIG = GeneratorConfig(32, z_dim=16, w_dim=24, mapping_layers=2, channel_base=256, channel_max=32)


@pytest.fixture
def generator():
    network = Generator(CONFIG).requires_grad_(False)
    for name, parameter in network.synthesis.named_parameters():
        if name.endswith(("bias", "noise_strength")):
            parameter.add_(0.3 * torch.randn_like(parameter))
    return move_to_device(network, "cpu")


def sample_ws(batch_size):
    return torch.randn(batch_size, CONFIG.num_ws, CONFIG.w_dim)


def enable_tiling(monkeypatch, max_strip_numel):
    """Lowers the thresholds so that `CONFIG` is tiled, and returns a spy on the tiled path."""
    monkeypatch.setattr(tiling, "MAX_STRIP_NUMEL", max_strip_numel)
    monkeypatch.setattr(dispatch, "TILING_MIN_NUMEL", max_strip_numel // 8)
    spy = mock.Mock(wraps=tiling.apply_blocks_in_strips)
    monkeypatch.setattr(dispatch, "apply_blocks_in_strips", spy)
    return spy


def synthesize_reference(synthesis, ws):
    """One image from [num_ws, w_dim], by the paper's equations and independent of `extswap.ops`."""
    taps = torch.tensor([1.0, 3, 3, 1])

    def apply_filter(x, padding_before, padding_after):
        kernel = (4 * torch.outer(taps, taps) / 64).expand(x.shape[1], 1, 4, 4)
        return F.conv2d(F.pad(x, [padding_before, padding_after] * 2), kernel, groups=x.shape[1])

    def modulate_weight(layer, w):
        style = layer.affine.weight @ w / math.sqrt(len(w)) + layer.affine.bias
        return layer.weight * style[:, None, None]

    def apply_layer(layer, x, w):
        weight = modulate_weight(layer, w)
        weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        if layer.upsample:
            x = apply_filter(F.conv_transpose2d(x, weight.transpose(0, 1), stride=2), 1, 1)
        else:
            x = F.conv2d(x, weight, padding=1)
        x = x + layer.noise_const * layer.noise_strength + layer.bias[:, None, None]
        return (math.sqrt(2) * F.leaky_relu(x, 0.2)).clamp(-256, 256)

    x, image = synthesis.b4.const[None], torch.zeros(1, 3, 2, 2)
    for level, block in enumerate(synthesis.children(), start=2):
        x = apply_layer(block.conv0, x, ws[2 * level - 5]) if level > 2 else x
        x = apply_layer(block.conv1, x, ws[2 * level - 4])
        upsampled = torch.zeros(1, 3, 2**level, 2**level)
        upsampled[..., ::2, ::2] = image
        weight = modulate_weight(block.torgb, ws[2 * level - 3]) / math.sqrt(x.shape[1])
        image = apply_filter(upsampled, 2, 1) + F.conv2d(x, weight, block.torgb.bias)
    return image


def test_synthesis_matches_reference_values_and_gradients(generator):
    ws = sample_ws(3).requires_grad_()
    actual = generator.requires_grad_(True).synthesis(ws)
    expected = torch.cat([synthesize_reference(generator.synthesis, w) for w in ws])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    inputs = [ws, *generator.synthesis.parameters()]
    gradients = [torch.autograd.grad(image.square().mean(), inputs) for image in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_tiling_and_folded_styles_match_the_batched_path(generator, monkeypatch):
    tiled_path, ws = enable_tiling(monkeypatch, 2**10), sample_ws(2)
    expected = generator.synthesis(ws)
    with torch.no_grad():
        torch.testing.assert_close(generator.synthesis(ws), expected, atol=1e-4, rtol=1e-4)
        tiled_path.assert_called_once()
        monkeypatch.undo()
        torch.testing.assert_close(generator.synthesis(ws[:1]), expected[:1], atol=1e-4, rtol=1e-4)


def test_tiled_winograd_matches_reference_before_and_after_a_weight_update(generator, monkeypatch):
    enable_tiling(monkeypatch, 2**11)
    monkeypatch.setattr(dispatch, "WINOGRAD_MIN_CHANNELS", 1)
    monkeypatch.setattr(dispatch, "WINOGRAD_MIN_NUMEL", 1)
    ws = sample_ws(1)
    with torch.no_grad():
        for _ in range(2):
            expected = synthesize_reference(generator.synthesis, ws[0])
            torch.testing.assert_close(generator.synthesis(ws), expected, atol=2e-4, rtol=1e-4)
            generator.synthesis.b16.conv1.weight.normal_()


def test_frozen_generator_uses_updated_weights(generator):
    ws = sample_ws(1)
    generator.synthesis(ws)
    generator.synthesis.b16.conv1.weight.normal_()
    expected = synthesize_reference(generator.synthesis, ws[0])
    torch.testing.assert_close(generator.synthesis(ws), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_random_noise_differs_between_samples(generator, monkeypatch):
    enable_tiling(monkeypatch, 2**10)
    first, second = generator.synthesis(sample_ws(1).expand(2, -1, -1), random_noise=True)
    assert (first - second).abs().max() > 0.01


@pytest.mark.parametrize(("blocks", "resolution"), [(1, 4), (3, 16), (9, 32), (None, 32)])
def test_blocks_limits_the_resolution(generator, blocks, resolution):
    assert generator.synthesis(sample_ws(2), block_count=blocks).shape == (
        2,
        3,
        resolution,
        resolution,
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_fp16_matches_fp32_with_large_styles(generator, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    for block in generator.synthesis.children():
        block.conv1.affine.weight.mul_(1e5)
    ws = sample_ws(2)
    expected = generator.synthesis(ws)
    actual = generator.to(device).synthesis(ws.to(device), dtype=torch.float16)
    torch.testing.assert_close(actual.cpu(), expected, atol=0.02, rtol=0.01)


def test_fp16_gradient_does_not_overflow_when_summed_over_pixels(generator):
    ws = sample_ws(1).requires_grad_()
    expected, actual = (
        torch.autograd.grad(40 * generator.synthesis(ws, dtype=dtype).sum(), ws)[0]
        for dtype in (torch.float32, torch.float16)
    )
    assert (actual - expected).norm() < 0.05 * expected.norm()


def test_truncation_interpolates_toward_w_avg(generator):
    mapping, z = generator.mapping, torch.randn(2, CONFIG.z_dim)
    mapping.w_avg.normal_()
    torch.testing.assert_close(mapping(z, 0.5), (mapping(z) + mapping.w_avg) / 2)


@pytest.mark.parametrize(
    ("config", "parameter_count"),
    [(GeneratorConfig(), 30_370_060), (GeneratorConfig(256, channel_base=16384), 24_767_458)],
)
def test_parameter_count_matches_public_checkpoints(config, parameter_count):
    with torch.device("meta"):
        assert sum(p.numel() for p in Generator(config).parameters()) == parameter_count
