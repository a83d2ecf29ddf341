"""Adversarial losses and StyleGAN2's regularizers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def compute_real_loss(logits: Tensor) -> Tensor:
    """The logistic loss of `logits` for the label "real"."""
    return F.softplus(-logits).mean()


def compute_fake_loss(logits: Tensor) -> Tensor:
    """The logistic loss of `logits` for the label "fake"."""
    return F.softplus(logits).mean()


def compute_generator_loss(discriminator: nn.Module, fakes: Tensor | list[Tensor]) -> Tensor:
    """The non-saturating loss, with no gradient for `discriminator`.

    If the discriminator returns a list of logits, one for each head, the heads weigh equally.
    """
    output = discriminator.requires_grad_(False)(fakes)
    discriminator.requires_grad_(True)
    head_logits = output if isinstance(output, list) else [output]
    return torch.stack([compute_real_loss(logits.float()) for logits in head_logits]).mean()


def compute_r1_penalty(logits: Tensor, reals: Tensor, gamma: float) -> Tensor:
    """gamma / 2 times the squared norm of the discriminator's gradient at `reals`."""
    (gradients,) = torch.autograd.grad(logits.sum(), reals, create_graph=True)
    return gamma / 2 * gradients.square().flatten(1).sum(1).mean()


def compute_discriminator_losses(
    discriminator: nn.Module, fakes: Tensor, reals: Tensor, gamma: float
) -> tuple[Tensor, Tensor]:
    """The logistic loss and the R1 penalty, with no gradient for `fakes`."""
    reals = reals.clone().requires_grad_()
    real_logits = discriminator(reals)
    loss = compute_real_loss(real_logits) + compute_fake_loss(discriminator(fakes.detach()))
    return loss, compute_r1_penalty(real_logits, reals, gamma)


def compute_path_lengths(images: Tensor, ws: Tensor) -> Tensor:
    """[N]: the norm of the gradient in W+ of a random image direction (StyleGAN2, equation 4)."""
    noise = torch.randn_like(images) / math.sqrt(images.shape[2] * images.shape[3])
    (gradients,) = torch.autograd.grad((images * noise).sum(), ws, create_graph=True)
    return gradients.square().sum(2).mean(1).sqrt()
