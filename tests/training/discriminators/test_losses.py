import math

import pytest
import torch

from extswap_training.discriminators import losses


def test_logistic_losses_match_their_formulas():
    logits = torch.tensor([2.0])
    assert losses.compute_real_loss(logits).item() == pytest.approx(math.log(1 + math.exp(-2)))
    assert losses.compute_fake_loss(logits).item() == pytest.approx(math.log(1 + math.exp(2)))


def test_penalties_match_their_formulas():
    reals, slope = torch.randn(5, 7, requires_grad=True), torch.randn(7)
    penalty = losses.compute_r1_penalty(reals @ slope, reals, gamma=10)
    assert penalty.item() == pytest.approx(5 * slope @ slope)
    ws = torch.randn(4000, 2, 8, requires_grad=True)  # the 16 pixels are 3 times the 16 styles
    lengths = losses.compute_path_lengths(3 * ws.view(-1, 1, 4, 4), ws)
    assert lengths.square().mean().item() == pytest.approx(9 / 2, rel=0.03)


def test_generator_and_discriminator_losses_have_disjoint_gradients():
    discriminator, fakes = torch.nn.Linear(4, 1), torch.randn(5, 4, requires_grad=True)
    own_loss = sum(losses.compute_discriminator_losses(discriminator, fakes, torch.randn(5, 4), 1))
    generator_loss = losses.compute_generator_loss(discriminator, fakes)
    for loss, expected in [(generator_loss, [True, False]), (own_loss, [False, True])]:
        gradients = torch.autograd.grad(loss, (fakes, discriminator.weight), allow_unused=True)
        assert [gradient is not None for gradient in gradients] == expected
