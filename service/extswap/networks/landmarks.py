"""A small U-Net that predicts landmarks, a visibility mask, and apparent age and gender."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.config import OMITTED_AT_DEFAULT
from extswap.networks.layers import ResidualBlock, make_conv_norm, make_downsampling_stage
from extswap.ops.images import resize_images

LANDMARK_COUNT = 79  # the standard 68, then 2 iris centers and 9 forehead points


@dataclass(frozen=True)
class LandmarkConfig:
    input_size: int = 128
    widths: tuple[int, int, int, int, int] = (16, 32, 64, 96, 128)
    decoder_width: int = 64
    has_confidence: bool = field(default=False, metadata=OMITTED_AT_DEFAULT)
    """Whether the network also predicts that its input is an upright face."""


class LandmarkOutput(NamedTuple):
    points: Tensor  # [N, 79, 3]: x, y and depth, in units of the crop's side
    mask_logits: Tensor  # [N, 1, S/2, S/2]: positive where the face is not occluded
    age: Tensor  # [N], in years
    gender_logit: Tensor  # [N]: apparent gender; negative is feminine, positive masculine
    confidence_logit: Tensor | None  # [N]: positive for an upright face; None without the head


class LandmarkNetwork(nn.Module):
    def __init__(self, config: LandmarkConfig):
        super().__init__()
        self.config = config
        widths, width = config.widths, config.decoder_width
        self.stages = nn.ModuleList(
            make_downsampling_stage(in_channels, out_channels, block_count=min(index, 1))
            for index, (in_channels, out_channels) in enumerate(pairwise((3, *widths)))
        )
        self.laterals = nn.ModuleList(
            make_conv_norm(in_channels, width, kernel_size=1) for in_channels in widths[2:]
        )
        self.merges = nn.ModuleList(ResidualBlock(width) for _ in range(2))
        self.heatmaps = nn.Conv2d(width, LANDMARK_COUNT, 1)
        self.mask_context = nn.Conv2d(width, widths[1], 1)
        self.mask = nn.Sequential(
            make_conv_norm(widths[1], widths[1]),
            nn.SiLU(),
            nn.Conv2d(widths[1], 4, 1),
            nn.PixelShuffle(2),
        )
        self.summary = nn.Sequential(
            nn.Linear(widths[-1], 256), nn.SiLU(), nn.Linear(256, LANDMARK_COUNT + 2)
        )
        self.confidence = None
        if config.has_confidence:
            self.confidence = nn.Sequential(
                nn.Linear(widths[-1] + width + LANDMARK_COUNT, 64), nn.SiLU(), nn.Linear(64, 1)
            )

    def extract_features(self, faces: Tensor, stage_count: int | None = None) -> list[Tensor]:
        """The feature maps of the first `stage_count` encoder stages (by default, of all)."""
        x, feature_maps = resize_images(faces, self.config.input_size), []
        for stage in list(self.stages)[:stage_count]:
            x = stage(x)
            feature_maps.append(x)
        return feature_maps

    def forward(self, faces: Tensor) -> LandmarkOutput:
        """[N, 3, R, R], roughly FFHQ-aligned. Every output is differentiable."""
        feature_maps = self.extract_features(faces)
        pooled = feature_maps[-1].mean((2, 3))
        summary = self.summary(pooled).float()

        x = self.laterals[2](feature_maps[4])
        for level in (1, 0):
            x = F.interpolate(x, scale_factor=2.0) + self.laterals[level](feature_maps[2 + level])
            x = self.merges[level](x)
        context = F.interpolate(self.mask_context(x), scale_factor=2.0)

        # Soft argmax. The grid extends past the crop, because a chin can lie outside it.
        probabilities = self.heatmaps(x).float().flatten(2).softmax(2).unflatten(2, x.shape[2:])
        grid = torch.linspace(-0.05, 1.05, x.shape[2], device=x.device)
        xs, ys = (probabilities.sum(2) * grid).sum(2), (probabilities.sum(3) * grid).sum(2)
        confidence_logit = None
        if self.confidence is not None:
            sharpness = probabilities.detach().square().sum((2, 3)).log()  # of each heatmap
            head_input = torch.cat([pooled, x.mean((2, 3)), sharpness], 1)
            confidence_logit = self.confidence(head_input)[:, 0].float()
        return LandmarkOutput(
            points=torch.stack([xs, ys, 0.1 * summary[:, 2:]], 2),
            mask_logits=self.mask(context + feature_maps[1]).float(),
            age=30 * (0.5 * summary[:, 0]).exp(),
            gender_logit=summary[:, 1],
            confidence_logit=confidence_logit,
        )
