"""Perceptual and adversarial losses that share one pass through a frozen ResNet-18."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from extswap.losses.perceptual import normalize_features
from extswap.runtime.devices import move_to_device
from extswap_training.engine.precision import autocast
from extswap_training.engine.pretrained import load_timm_model, normalize_for_imagenet


class FeaturePyramid(nn.Module):
    """Returns the images, then the normalized outputs of a ResNet-18's first three stages."""

    def __init__(self, model_name: str, device: torch.device):
        super().__init__()
        self.network = load_timm_model(model_name, features_only=True, out_indices=(1, 2, 3))
        move_to_device(self, device).eval().requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        with autocast(images.device):
            return [images, *map(normalize_features, self.network(normalize_for_imagenet(images)))]


def compute_pixel_loss(images: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The L1 distance under [N or 1, 1, S, S] `weights`."""
    return 2 * ((images - targets).abs() * weights).mean()


def compute_feature_loss(fake: list[Tensor], real: list[Tensor], weights: Tensor) -> Tensor:
    """The squared distance of two `FeaturePyramid` outputs under [N or 1, 1, S, S] `weights`."""
    with autocast(weights.device):
        errors = [
            (x - y).square().mean(1, keepdim=True) * F.adaptive_avg_pool2d(weights, x.shape[-1])
            for x, y in zip(fake[1:], real[1:], strict=True)
        ]
        return 2 * torch.stack([error.mean() for error in errors]).mean()


def _create_head(in_channels: int, hidden_channels: list[int], stride: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in hidden_channels:
        convolution = nn.Conv2d(in_channels, channels, stride + 2, stride, padding=1)
        layers += [spectral_norm(convolution), nn.LeakyReLU(0.2)]
        in_channels = channels
    return nn.Sequential(*layers, spectral_norm(nn.Conv2d(in_channels, 1, 3, padding=1)))


class PatchDiscriminator(nn.Module):
    """A small convolutional head on each output of `FeaturePyramid`."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            [
                _create_head(3, [16, 32, 64], stride=2),
                _create_head(64, [48, 64], stride=2),
                _create_head(128, [64, 96], stride=2),
                _create_head(256, [96], stride=1),
            ]
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        """A map of logits for each head."""
        with autocast(features[0].device):
            return [head(x).float() for head, x in zip(self.heads, features, strict=True)]

    def compute_hinge_loss(self, fake: list[Tensor], real: list[Tensor]) -> Tensor:
        """The discriminator's own loss, with no gradient for `fake`."""
        features = [torch.cat([x.detach(), y]) for x, y in zip(fake, real, strict=True)]
        losses = [
            F.relu(1 + fake_logits).mean() + F.relu(1 - real_logits).mean()
            for fake_logits, real_logits in (logits.chunk(2) for logits in self(features))
        ]
        return torch.stack(losses).mean()
