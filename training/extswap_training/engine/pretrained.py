"""Third-party pretrained networks. They are used for losses and metrics, and are never bundled."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.errors import InvalidParameter
from extswap.faces.embedding import crop_for_recognition
from extswap.runtime.devices import move_to_device
from extswap_training.data.faces import FaceDataset


def load_timm_model(name: str, **options: Any) -> Any:
    try:
        return timm.create_model(name, pretrained=True, **options)
    except (OSError, RuntimeError) as error:
        raise InvalidParameter(f"Cannot load the timm model {name}: {error}") from None


def normalize_for_imagenet(images: Tensor) -> Tensor:
    """-1..1 -> ImageNet's normalization, with one mean and deviation for all channels."""
    return images * 2.2 + 0.22


class Teacher(nn.Module):
    """The face recogniser that identity is learned from: EdgeFace-XS, in timm's layout."""

    EMBEDDING_DIM = 512
    FEATURE_CHANNELS = (32, 64, 100, 192)  # at 28, 14, 7 and 3 px

    def __init__(self, weights_path: Path, device: torch.device):
        super().__init__()
        self.network: Any = timm.create_model("edgenext_x_small", num_classes=self.EMBEDDING_DIM)
        self.network.load_state_dict(load_file(weights_path))
        move_to_device(self, device).eval().requires_grad_(False)

    def extract_features(self, crops: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embeddings, and the feature map after each stage."""
        x, feature_maps = self.network.stem(crops), []
        for stage in self.network.stages:
            x = stage(x)
            feature_maps.append(x)
        embeddings = self.network.forward_head(self.network.norm_pre(x))
        return F.normalize(embeddings.float()), feature_maps

    def forward(self, crops: Tensor) -> Tensor:
        """[N, 3, 112, 112] on the ArcFace template -> [N, 512] of unit length."""
        return self.extract_features(crops)[0]

    @torch.no_grad()
    def embed_dataset(self, faces: FaceDataset) -> Tensor:
        return torch.cat(
            [
                self(crop_for_recognition(faces.get_images(indices), faces.points[indices]))
                for indices in faces.split_indices()
            ]
        )
