"""Layers that the small convolutional networks share."""

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval


def make_conv_norm(
    in_channels: int, out_channels: int, stride: int = 1, kernel_size: int = 3
) -> nn.Sequential:
    padding = (kernel_size - 1) // 2
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels))


def fold_batch_norms(network: nn.Module) -> None:
    """Fuses each `make_conv_norm` pair in place. The network can then not be trained or saved."""
    for name, child in network.named_children():
        match list(child.children()):
            case [nn.Conv2d() as conv, nn.BatchNorm2d() as norm] if type(child) is nn.Sequential:
                setattr(network, name, fuse_conv_bn_eval(conv, norm).requires_grad_(False))
            case _:
                fold_batch_norms(child)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int):
        super().__init__()
        self.first = make_conv_norm(channels, channels)
        self.second = make_conv_norm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(x)))


def make_downsampling_stage(in_channels: int, out_channels: int, block_count: int) -> nn.Sequential:
    """A convolution with stride 2, followed by `block_count` residual blocks."""
    blocks = [ResidualBlock(out_channels) for _ in range(block_count)]
    return nn.Sequential(make_conv_norm(in_channels, out_channels, stride=2), nn.SiLU(), *blocks)
