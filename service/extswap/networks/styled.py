"""The layers of StyleGAN2. `extswap.ops.reference` defines the modulated convolution."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.ops.activation import add_noise_, clamp_
from extswap.ops.dispatch import apply_modulated_conv, apply_modulated_projection

LEAKY_RELU_SLOPE = 0.2
LEAKY_RELU_GAIN = math.sqrt(2)  # preserves the variance through a leaky ReLU


class EqualizedLinear(nn.Module):
    """A linear layer with an equalized learning rate. `bias` is the initial value of the bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: float = 0, lr_multiplier: float = 1
    ):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_features, in_features) / lr_multiplier)
        self.bias = nn.Parameter(torch.full([out_features], float(bias)))
        self.weight_gain = lr_multiplier / math.sqrt(in_features)
        self.bias_gain = lr_multiplier

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight.T, beta=self.bias_gain, alpha=self.weight_gain)


class StyledConv(nn.Module):
    """A modulated 3x3 convolution, followed by bias, noise and activation."""

    noise_const: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        w_dim: int,
        resolution: int,
        upsample: bool,
        clamp: float | None,
    ):
        super().__init__()
        self.upsample = upsample
        self.clamp = clamp
        self.affine = EqualizedLinear(w_dim, in_channels, bias=1)
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, 3, 3))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.noise_strength = nn.Parameter(torch.zeros([]))
        self.register_buffer("noise_const", torch.randn(resolution, resolution))

    def get_noise(self, batch_size: int, random_noise: bool) -> Tensor:
        """The stored noise, [R, R], or with `random_noise` a new sample, [batch_size, 1, R, R]."""
        if not random_noise:
            return self.noise_const
        return torch.randn(batch_size, 1, *self.noise_const.shape, device=self.noise_const.device)

    def forward(self, x: Tensor, w: Tensor, noise: Tensor) -> Tensor:
        """[N, I, H, W] and [N, w_dim] -> [N, O, H, W], or [N, O, 2H, 2W] if it upsamples."""
        gain = LEAKY_RELU_GAIN  # commutes with the activation, and is cheaper to apply before it
        x = apply_modulated_conv(x, self.weight, self.affine(w), self.bias, gain, self.upsample)
        x = add_noise_(x, noise * (self.noise_strength * gain))
        return clamp_(F.leaky_relu_(x, LEAKY_RELU_SLOPE), self.clamp)


class ToRGB(nn.Module):
    """A modulated 1x1 convolution without demodulation."""

    def __init__(self, in_channels: int, w_dim: int, clamp: float | None):
        super().__init__()
        self.clamp = clamp
        self.affine = EqualizedLinear(w_dim, in_channels, bias=1)
        self.weight = nn.Parameter(torch.randn(3, in_channels, 1, 1))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        """[N, I, H, W] and [N, w_dim] -> [N, 3, H, W] in fp32."""
        styles = self.affine(w) / math.sqrt(x.shape[1])
        return clamp_(apply_modulated_projection(x, self.weight, styles, self.bias), self.clamp)
