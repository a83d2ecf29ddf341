"""ArcFace's two published backbones (Deng et al., 2019), for the identity loss."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.identity import INPUT_SIZE
from extswap.networks.layers import make_conv_norm


@dataclass(frozen=True)
class RecogniserConfig:
    """The defaults are those of IR-SE50."""

    variant: Literal["ir_se", "iresnet"] = "ir_se"
    widths: tuple[int, ...] = (64, 128, 256, 512)
    depths: tuple[int, ...] = (3, 4, 14, 3)
    embedding_dim: int = 512


class SqueezeExcitation(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.fc1 = nn.Conv2d(width, width // 16, 1, bias=False)
        self.fc2 = nn.Conv2d(width // 16, width, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class ResidualUnit(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int, use_se: bool):
        super().__init__()
        self.residual = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
            *([] if use_se else [nn.BatchNorm2d(out_channels)]),
            nn.PReLU(out_channels),
            *make_conv_norm(out_channels, out_channels, stride),
            *([SqueezeExcitation(out_channels)] if use_se else []),
        )
        needs_projection = in_channels != out_channels or (stride > 1 and not use_se)
        self.shortcut = (
            make_conv_norm(in_channels, out_channels, stride, kernel_size=1)
            if needs_projection
            else nn.MaxPool2d(1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


class Recogniser(nn.Module):
    def __init__(self, config: RecogniserConfig):
        super().__init__()
        self.config = config
        in_channels = config.widths[0]
        self.stem = nn.Sequential(*make_conv_norm(3, in_channels), nn.PReLU(in_channels))
        self.units = nn.Sequential()
        for width, depth in zip(config.widths, config.depths, strict=True):
            for stride in [2] + [1] * (depth - 1):
                self.units.append(
                    ResidualUnit(in_channels, width, stride, use_se=config.variant == "ir_se")
                )
                in_channels = width
        grid_size = INPUT_SIZE >> len(config.widths)
        self.head = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            nn.Flatten(),
            nn.Linear(in_channels * grid_size**2, config.embedding_dim),
            nn.BatchNorm1d(config.embedding_dim),
        )

    def forward(self, crops: Tensor) -> Tensor:
        """[N, 3, 112, 112] on the ArcFace template -> [N, embedding_dim] of unit length."""
        return F.normalize(self.head(self.units(self.stem(crops))).float())
