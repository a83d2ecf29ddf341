"""StyleGAN2-ADA's discriminator on small crops, which it learns faster than whole faces.

Mouth and eye crops are centered on landmarks, so they vary little and artifacts stand out.
"""

import torch
from torch import Tensor, nn

from extswap.faces.geometry import EYES
from extswap.networks.generator import GeneratorConfig
from extswap.ops.images import blur_images, warp_images
from extswap_training.discriminators.ada import AdaState
from extswap_training.discriminators.ada_augment import augment_images
from extswap_training.discriminators.stylegan2 import Discriminator
from extswap_training.engine.precision import get_fast_dtype

CROPS_PER_FACE = 3  # the mouth, one eye, and a random position
CROP_FRACTION = 0.25  # of the image's side
HIGH_PASS_GAIN = 8.0  # without it, color dominates fine artifacts and learning stalls
MOUTH = slice(48, 68)


def get_crop_size(resolution: int) -> int:
    return max(8, int(CROP_FRACTION * resolution))


def get_crop_centers(points: Tensor, noise: Tensor) -> Tensor:
    """[N, 3, 2], from [N, 79, 3] landmarks and [N, 3, 2] uniform `noise`."""
    left_eye, right_eye = (points[:, eye, :2].mean(1) for eye in EYES)
    eye = torch.where(noise[:, 2, :1] < 0.5, left_eye, right_eye)
    anchored = torch.stack([points[:, MOUTH, :2].mean(1), eye], 1) + 0.03 * (noise[:, :2] - 0.5)
    return torch.cat([anchored, 0.1 + 0.8 * noise[:, 2:]], 1)


def extract_crops(images: Tensor, centers: Tensor) -> Tensor:
    """[3N, 3, S, S], grouped by face. The crops are pixel-aligned, so they lose no detail."""
    resolution = images.shape[-1]
    corners = (centers - CROP_FRACTION / 2).clamp(0, 1 - CROP_FRACTION)
    scaling = centers.new_tensor([CROP_FRACTION, CROP_FRACTION, 1]).diag()
    transforms = scaling.repeat(len(images), CROPS_PER_FACE, 1, 1)
    transforms[:, :, :2, 2] = (corners * resolution).round() / resolution
    crops = [warp_images(images, x, get_crop_size(resolution)) for x in transforms.unbind(1)]
    return torch.stack(crops, 1).flatten(0, 1)


class CropDiscriminator(nn.Module):
    """One network with a head for each crop position, behind ADA's augmentations."""

    def __init__(self, resolution: int):
        super().__init__()
        size = get_crop_size(resolution)
        config = GeneratorConfig(size, channel_base=16 * size, channel_max=128)
        self.discriminator = Discriminator(config, group_size=4, head_count=CROPS_PER_FACE)
        self.running = AdaState()  # the attribute name is a checkpoint key

    def forward(self, crops: Tensor) -> Tensor:
        crops = augment_images(crops, self.running.p.item())
        crops = crops + HIGH_PASS_GAIN * (crops - blur_images(crops, sigma=0.023))
        return self.discriminator(crops, get_fast_dtype(crops.device))
