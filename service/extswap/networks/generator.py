"""The StyleGAN2 generator (Karras et al., 2020), with the public checkpoints' parameter names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.config import OMITTED_AT_DEFAULT
from extswap.networks.styled import (
    LEAKY_RELU_GAIN,
    LEAKY_RELU_SLOPE,
    EqualizedLinear,
    StyledConv,
    ToRGB,
)
from extswap.ops.dispatch import BlockCall, apply_skip_blocks

HALF_PRECISION_BLOCK_COUNT = 4  # on CUDA, this many of the highest-resolution blocks run in fp16


@dataclass(frozen=True)
class GeneratorConfig:
    """The defaults are those of the 1024 px FFHQ generator."""

    resolution: int = 1024
    z_dim: int = 512
    w_dim: int = 512
    mapping_layers: int = 8
    mapping_width: int | None = field(default=None, metadata=OMITTED_AT_DEFAULT)
    """The width of the mapping network's hidden layers. None means `w_dim`."""
    mapping_lr_multiplier: float = 0.01
    detour_width: int | None = field(default=None, metadata=OMITTED_AT_DEFAULT)
    """The hidden width of the `TruncationResidual`. None means StyleGAN2's linear truncation."""
    channel_base: int = 32768
    channel_max: int = 512
    conv_clamp: float | None = 256.0

    @property
    def resolutions(self) -> list[int]:
        return [2**exponent for exponent in range(2, self.resolution.bit_length())]

    @property
    def num_ws(self) -> int:
        return 2 * len(self.resolutions)

    def get_channel_count(self, resolution: int) -> int:
        return min(self.channel_base // resolution, self.channel_max)


class TruncationResidual(nn.Module):
    """A learned offset to truncated latents, trained for cleaner images. Not part of StyleGAN2.

    Its scale peaks at a truncation of 2/3, and is zero at 0 and from 1 upward.
    """

    def __init__(self, w_dim: int, width: int):
        super().__init__()
        self.hidden, self.out = EqualizedLinear(w_dim, width), EqualizedLinear(width, w_dim)
        nn.init.zeros_(self.out.weight)

    def forward(self, centered_w: Tensor, truncation: float | Tensor) -> Tensor:
        scale = torch.as_tensor(27 / 4 * truncation**2 * (1 - truncation)).clamp_min(0)
        return scale * self.out(F.leaky_relu(self.hidden(centered_w), LEAKY_RELU_SLOPE))


class MappingNetwork(nn.Module):
    """Maps Z to W."""

    w_avg: Tensor

    def __init__(self, config: GeneratorConfig):
        super().__init__()
        hidden_widths = [config.mapping_width or config.w_dim] * (config.mapping_layers - 1)
        self.layers = [
            EqualizedLinear(in_features, out_features, lr_multiplier=config.mapping_lr_multiplier)
            for in_features, out_features in pairwise([config.z_dim, *hidden_widths, config.w_dim])
        ]
        for index, layer in enumerate(self.layers):
            self.add_module(f"fc{index}", layer)
        self.detour = (
            TruncationResidual(config.w_dim, config.detour_width) if config.detour_width else None
        )
        self.register_buffer("w_avg", torch.zeros(config.w_dim))

    def forward(self, z: Tensor, truncation: float | Tensor = 1.0) -> Tensor:
        """[N, z_dim] -> [N, w_dim]. `truncation` is a scalar or [N, 1]."""
        x = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.layers:
            x = F.leaky_relu(layer(x), LEAKY_RELU_SLOPE) * LEAKY_RELU_GAIN
        w = self.w_avg + truncation * (x - self.w_avg)
        return w + self.detour(x - self.w_avg, truncation) if self.detour else w


class InputBlock(nn.Module):
    """The 4 px block, whose input is a learned constant."""

    def __init__(self, config: GeneratorConfig):
        super().__init__()
        channels, w_dim, clamp = config.get_channel_count(4), config.w_dim, config.conv_clamp
        self.const = nn.Parameter(torch.randn(channels, 4, 4))
        self.conv1 = StyledConv(channels, channels, w_dim, 4, upsample=False, clamp=clamp)
        self.torgb = ToRGB(channels, w_dim, clamp)

    def forward(self, ws: Tensor, random_noise: bool) -> tuple[Tensor, Tensor]:
        """[N, 2, w_dim] -> features [N, C, 4, 4] and RGB [N, 3, 4, 4]."""
        x = self.const.expand(len(ws), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        x = self.conv1(x, ws[:, 0], self.conv1.get_noise(len(ws), random_noise))
        return x, self.torgb(x, ws[:, 1])


class SynthesisBlock(nn.Module):
    """Upsamples the features of the previous block to `resolution`."""

    def __init__(self, config: GeneratorConfig, resolution: int):
        super().__init__()
        in_channels = config.get_channel_count(resolution // 2)
        channels = config.get_channel_count(resolution)
        w_dim, clamp = config.w_dim, config.conv_clamp
        self.conv0 = StyledConv(
            in_channels, channels, w_dim, resolution, upsample=True, clamp=clamp
        )
        self.conv1 = StyledConv(channels, channels, w_dim, resolution, upsample=False, clamp=clamp)
        self.torgb = ToRGB(channels, w_dim, clamp)
        self.output_numel = channels * resolution**2

    def get_noise_maps(self, batch_size: int, random_noise: bool) -> list[Tensor]:
        return [conv.get_noise(batch_size, random_noise) for conv in (self.conv0, self.conv1)]

    def forward(self, x: Tensor, ws: Tensor, noise_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """[N, I, H, W] and [N, 3, w_dim] -> features [N, C, 2H, 2W] and RGB [N, 3, 2H, 2W]."""
        x = self.conv0(x, ws[:, 0], noise_maps[0])
        x = self.conv1(x, ws[:, 1], noise_maps[1])
        return x, self.torgb(x, ws[:, 2])


class SynthesisNetwork(nn.Module):
    """Maps W+ to an image: the sum of every block's upsampled RGB (the skip architecture)."""

    def __init__(self, config: GeneratorConfig):
        super().__init__()
        self.b4 = InputBlock(config)
        self.blocks = [SynthesisBlock(config, resolution) for resolution in config.resolutions[1:]]
        for resolution, block in zip(config.resolutions[1:], self.blocks, strict=True):
            self.add_module(f"b{resolution}", block)

    def forward(
        self,
        ws: Tensor,
        random_noise: bool = False,
        dtype: torch.dtype | None = None,
        block_count: int | None = None,
    ) -> Tensor:
        """[N, num_ws, w_dim] -> [N, 3, R, R] in about -1..1.

        `dtype` applies to the last `HALF_PRECISION_BLOCK_COUNT` blocks, and defaults to fp16 on
        CUDA and fp32 elsewhere. `block_count`, which includes the 4 px block, lowers R.
        """
        dtype = dtype or (torch.float16 if ws.is_cuda else torch.float32)
        x, image = self.b4(ws[:, :2], random_noise)
        calls = [
            BlockCall(
                block,
                ws[:, 2 * index + 1 : 2 * index + 4],  # the first is shared with the previous ToRGB
                block.get_noise_maps(len(ws), random_noise),
                block.output_numel,
                dtype if block in self.blocks[-HALF_PRECISION_BLOCK_COUNT:] else None,
            )
            for index, block in enumerate(
                self.blocks[: None if block_count is None else block_count - 1]
            )
        ]
        return apply_skip_blocks(calls, x, image)


class Generator(nn.Module):
    def __init__(self, config: GeneratorConfig):
        super().__init__()
        self.config = config
        self.mapping = MappingNetwork(config)
        self.synthesis = SynthesisNetwork(config)

    def reset_mapping(self, layer_count: int, width: int | None = None) -> None:
        """Replaces the mapping network with an untrained one that has the same `w_avg`."""
        w_avg = self.mapping.w_avg
        self.config = replace(
            self.config, mapping_layers=layer_count, mapping_width=width, detour_width=None
        )
        self.mapping = MappingNetwork(self.config).to(w_avg.device)
        self.mapping.w_avg.copy_(w_avg)

    def reset_truncation_residual(self, width: int | None) -> None:
        """Replaces the truncation residual with one whose output is zero. None removes it."""
        self.config = replace(self.config, detour_width=width)
        device = self.mapping.w_avg.device
        self.mapping.detour = (
            TruncationResidual(self.config.w_dim, width).to(device) if width else None
        )

    def broadcast(self, w: Tensor) -> Tensor:
        """W to W+: [N, w_dim] -> [N, num_ws, w_dim]."""
        return w[:, None].expand(-1, self.config.num_ws, -1)

    def forward(self, z: Tensor, truncation: float | Tensor = 1.0) -> Tensor:
        return self.synthesis(self.broadcast(self.mapping(z, truncation)))
