"""E_id: the Face Transformer (Zhong and Deng, 2021), a ViT whose patches overlap."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.networks.layers import make_downsampling_stage

INPUT_SIZE = 112


@dataclass(frozen=True)
class IdentityConfig:
    """The defaults are those of the published P12S8 model."""

    width: int = 512
    depth: int = 20
    heads: int = 8
    mlp_width: int = 2048
    embedding_dim: int = 512
    patch: int = 12
    stride: int = 8
    tokeniser: tuple[tuple[int, int], ...] = ()
    """(channels, residual blocks) of each downsampling stage. If set, they replace the patches."""
    class_token: bool = True
    """Whether the output is a class token or the mean of all tokens."""


class TransformerBlock(nn.Module):
    def __init__(self, config: IdentityConfig):
        super().__init__()
        width = config.width
        self.heads = config.heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.mlp_width),
            nn.GELU(),
            nn.Linear(config.mlp_width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norm(x)).unflatten(2, (3, self.heads, -1))  # [N, T, 3, heads, D]
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        # The published weights were trained with the scale of the full width, not of one head.
        # F.scaled_dot_product_attention rounds differently. Latent optimization amplifies that to
        # several gray levels, so it would change the results of projections and refined swaps.
        attended = (q @ k.mT * x.shape[2] ** -0.5).softmax(3) @ v
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class IdentityEncoder(nn.Module):
    def __init__(self, config: IdentityConfig):
        super().__init__()
        self.config = config
        width = config.width
        self.stages = nn.ModuleList()
        in_channels = 3
        for out_channels, block_count in config.tokeniser:
            self.stages.append(make_downsampling_stage(in_channels, out_channels, block_count))
            in_channels = out_channels
        if config.tokeniser:
            self.embed = nn.Conv2d(in_channels, width, 1)
            grid_size = INPUT_SIZE >> len(config.tokeniser)
        else:
            overlap = config.patch - config.stride
            self.embed = nn.Conv2d(3, width, config.patch, config.stride, padding=overlap)
            grid_size = (INPUT_SIZE + overlap) // config.stride
        self.class_tokens = nn.Parameter(torch.zeros(1, int(config.class_token), width))
        self.position = nn.Parameter(0.2 * torch.randn(1, grid_size**2 + config.class_token, width))
        self.blocks = nn.Sequential(*[TransformerBlock(config) for _ in range(config.depth)])
        self.norm = nn.LayerNorm(width)
        needs_projection = width != config.embedding_dim
        self.head = nn.Linear(width, config.embedding_dim) if needs_projection else nn.Identity()

    def extract_features(self, crops: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embedding, and the feature map of each tokeniser stage and of the transformer."""
        x, feature_maps = crops, []
        for stage in self.stages:
            x = stage(x)
            feature_maps.append(x)
        grid = self.embed(x)  # [N, width, grid_size, grid_size]
        tokens = torch.cat([self.class_tokens.expand(len(x), -1, -1), grid.flatten(2).mT], 1)
        tokens = self.blocks(tokens + self.position)
        feature_maps.append(tokens[:, self.config.class_token :].mT.unflatten(2, grid.shape[2:]))
        pooled = tokens[:, 0] if self.config.class_token else tokens.mean(1)
        return F.normalize(self.head(self.norm(pooled)).float()), feature_maps

    def forward(self, crops: Tensor) -> Tensor:
        """[N, 3, 112, 112] on the ArcFace template -> [N, embedding_dim] of unit length."""
        return self.extract_features(crops)[0]
