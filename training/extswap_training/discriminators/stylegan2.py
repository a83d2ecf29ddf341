"""StyleGAN2's residual discriminator."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.generator import HALF_PRECISION_BLOCK_COUNT, GeneratorConfig
from extswap.networks.styled import LEAKY_RELU_GAIN, LEAKY_RELU_SLOPE, EqualizedLinear
from extswap.ops.fir import apply_fir_filter


class EqualizedConv(nn.Module):
    """A convolution with an equalized learning rate, then a leaky ReLU unless `linear`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        gain: float = 1,
        *,
        downsample: bool = False,
        linear: bool = False,
    ):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.bias = None if linear else nn.Parameter(torch.zeros(out_channels))
        self.gain = gain if linear else gain * LEAKY_RELU_GAIN  # the activation commutes with it
        self.clamp = 256 * gain
        self.downsample = downsample

    def forward(self, x: Tensor) -> Tensor:
        padding = self.weight.shape[2] // 2
        weight = (self.weight * (self.gain / math.sqrt(self.weight[0].numel()))).to(x.dtype)
        bias = None if self.bias is None else (self.bias * self.gain).to(x.dtype)
        if self.downsample:
            x = F.conv2d(apply_fir_filter(x, 1 + padding), weight, bias, stride=2)
        else:
            x = F.conv2d(x, weight, bias, padding=padding)
        if bias is None:
            return x
        x = F.leaky_relu_(x, LEAKY_RELU_SLOPE)
        return x.clamp(-self.clamp, self.clamp) if x.dtype == torch.float16 else x


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int):
        super().__init__()
        self.conv0 = EqualizedConv(in_channels, in_channels, 3)
        self.conv1 = EqualizedConv(
            in_channels, out_channels, 3, 1 / LEAKY_RELU_GAIN, downsample=True
        )
        self.skip = EqualizedConv(
            in_channels, out_channels, 1, 1 / LEAKY_RELU_GAIN, downsample=True, linear=True
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.conv1(self.conv0(x))


def append_minibatch_std(x: Tensor, group_size: int) -> Tensor:
    """Append a channel with each group's standard deviation, which reveals mode collapse."""
    group_size = math.gcd(group_size, len(x))
    std = (x.unflatten(0, (group_size, -1)).var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3))
    return torch.cat([x, std.repeat(group_size)[:, None, None, None].expand(-1, 1, 4, 4)], 1)


class Discriminator(nn.Module):
    """Mirrors the generator of `config`. Image n is scored by head n % head_count."""

    def __init__(self, config: GeneratorConfig, group_size: int, head_count: int = 1):
        super().__init__()
        self.group_size = group_size
        channels = [
            config.get_channel_count(resolution) for resolution in reversed(config.resolutions)
        ]
        self.fromrgb = EqualizedConv(3, channels[0], 1)
        self.blocks = nn.ModuleList(map(ResidualBlock, channels, channels[1:]))
        self.conv = EqualizedConv(channels[-1] + 1, channels[-1], 3)
        self.fc = EqualizedLinear(16 * channels[-1], channels[-1])
        self.out = EqualizedLinear(channels[-1], head_count)

    def forward(self, images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """[N, 3, R, R] -> [N] logits. `dtype` applies to the high-resolution blocks."""
        x = self.fromrgb(images.to(dtype, memory_format=torch.channels_last))
        for index, block in enumerate(self.blocks):
            x = block(x if index < HALF_PRECISION_BLOCK_COUNT else x.float())
        x = self.conv(append_minibatch_std(x.float(), self.group_size))
        x = F.leaky_relu(self.fc(x.flatten(1)), LEAKY_RELU_SLOPE) * LEAKY_RELU_GAIN
        logits = self.out(x)  # [N, head_count]
        return logits.unflatten(0, (-1, logits.shape[1])).diagonal(0, 1, 2).flatten()
