"""The mapping networks that the `generator` and `seeds` stages export."""

import torch

from extswap.networks.generator import Generator
from extswap_training.trainers.generator import fit_mapping_network
from extswap_training.trainers.seeds import CenteredMapping
from support.training import TINY_PRESET


def test_fitted_mapping_matches_the_code_covariance_and_keeps_the_images():
    generator = Generator(TINY_PRESET.generator).requires_grad_(False)
    codes = torch.randn(5000, 32) @ torch.randn(32, 32) / 6
    expected = generator.synthesis(generator.broadcast(codes[:2]))
    fit_mapping_network(generator, codes, center=4 * codes.std(0))
    actual = generator.synthesis(generator.broadcast(codes[:2] + generator.mapping.w_avg))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
    samples = generator.mapping(torch.randn(50_000, 32))
    torch.testing.assert_close(samples.T.cov(), codes.T.cov(), atol=0.06, rtol=0)


def test_exported_mapping_equals_the_centered_mapping():
    mapping = CenteredMapping(torch.eye(32) / 2, layer_count=4, linear_margin=2.5)
    generator = Generator(TINY_PRESET.generator)
    for parameter in mapping.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    generator.mapping.w_avg += 20
    generator.reset_mapping(4, 64)
    mapping.export_weights(generator.mapping)
    z = torch.randn(100, 32)
    torch.testing.assert_close(generator.mapping(z) - 20, mapping(z), atol=1e-4, rtol=1e-4)
