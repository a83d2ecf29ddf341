"""E_attr: an EfficientNetV2 that encodes pose, expression and lighting."""

from dataclasses import dataclass
from typing import Literal

import timm
from torch import Tensor, nn

from extswap.ops.images import resize_images


@dataclass(frozen=True)
class AttributeConfig:
    """The defaults are the paper's, which give 1,792 features."""

    model: Literal["efficientnetv2_rw_s"] = "efficientnetv2_rw_s"
    channel_multiplier: float = 1.0
    depth_multiplier: float = 1.0
    input_size: int = 256


class AttributeEncoder(nn.Module):
    def __init__(self, config: AttributeConfig):
        super().__init__()
        self.config = config
        self.backbone = timm.create_model(
            config.model,
            num_classes=0,
            channel_multiplier=config.channel_multiplier,
            depth_multiplier=config.depth_multiplier,
        )
        self.num_features: int = self.backbone.num_features  # type: ignore[assignment]

    def forward(self, faces: Tensor) -> Tensor:
        """[N, 3, R, R], FFHQ-aligned -> [N, num_features]."""
        return self.backbone(resize_images(faces, self.config.input_size)).float()
