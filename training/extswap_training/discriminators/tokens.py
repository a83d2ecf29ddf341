"""A discriminator on the tokens of a frozen DINOv2, which already represent facial detail."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.styled import LEAKY_RELU_SLOPE
from extswap.ops.images import warp_images
from extswap.runtime.devices import move_to_device
from extswap_training.engine.precision import autocast, get_fast_dtype
from extswap_training.engine.pretrained import load_timm_model, normalize_for_imagenet

INPUT_SIZE = 168
BLOCK_INDICES = [1, 3, 5]


class TokenExtractor(nn.Module):
    """Token maps from the first half of a vision transformer, for a square region of an image."""

    def __init__(self, model_name: str, device: torch.device, region: tuple[float, float, float]):
        """`region` is (left, top, side), in fractions of the image's side."""
        super().__init__()
        left, top, side = region
        self.transform = torch.tensor([[side, 0, left], [0, side, top], [0, 0, 1]], device=device)
        self.network = load_timm_model(model_name, img_size=INPUT_SIZE)
        self.dtype = get_fast_dtype(device)
        move_to_device(self.to(self.dtype), device).eval().requires_grad_(False)

    def forward(self, images: Tensor, jitter: Tensor) -> list[Tensor]:
        """`jitter`, [N, 3, 3], perturbs the crop, so a generator cannot learn the patch grid."""
        crops = warp_images(images, jitter @ self.transform, INPUT_SIZE)
        token_maps = self.network.forward_intermediates(
            normalize_for_imagenet(crops).to(self.dtype),
            indices=BLOCK_INDICES,
            stop_early=True,
            intermediates_only=True,
        )
        return [F.layer_norm(x.movedim(1, 3), x.shape[1:2]).movedim(3, 1) for x in token_maps]


class TokenDiscriminator(nn.ModuleList):
    """A small convolutional head on each output of `TokenExtractor`."""

    def __init__(self, in_channels: int):
        super().__init__(
            nn.Sequential(
                nn.Conv2d(in_channels, 96, 1),
                nn.LeakyReLU(LEAKY_RELU_SLOPE),
                nn.Conv2d(96, 96, 3, padding=1),
                nn.LeakyReLU(LEAKY_RELU_SLOPE),
                nn.Conv2d(96, 1, 1),
            )
            for _ in BLOCK_INDICES
        )

    def forward(self, token_maps: list[Tensor]) -> Tensor:
        with autocast(token_maps[0].device):
            return torch.cat([head(x).float() for head, x in zip(self, token_maps, strict=True)], 1)
