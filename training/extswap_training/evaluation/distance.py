"""FID and KID, by torchmetrics, on the features of any timm network."""

import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import KernelInceptionDistance

from extswap.ops.images import resize_images
from extswap.runtime.devices import move_to_device
from extswap_training.data.images import ImageDataset
from extswap_training.engine.pretrained import load_timm_model

MAX_REFERENCE_COUNT = 50_000


class DistributionDistance:
    """FID and KID to a reference set. Values are comparable only for equal `name` and counts."""

    def __init__(self, model_name: str, reference: ImageDataset, input_size: int | None = None):
        device = reference.device
        self._network = move_to_device(load_timm_model(model_name, num_classes=0), device).eval()
        model_config = self._network.pretrained_cfg
        self._input_size = input_size or model_config["input_size"][-1]
        self._mean, self._std = (
            torch.tensor(model_config[key], device=device)[:, None, None] for key in ("mean", "std")
        )
        self.name = f"{model_name} at {self._input_size} px"
        indices = torch.arange(min(len(reference.files), MAX_REFERENCE_COUNT), device=device)
        batches = map(reference.get_images, indices.split(32))
        self._reference_features = self._extract_features(batches)

    @torch.no_grad()
    def _extract_features(self, batches: Iterable[Tensor]) -> Tensor:
        images = (resize_images(x.clamp(-1, 1), self._input_size) / 2 + 0.5 for x in batches)
        return torch.cat([self._network((x - self._mean) / self._std).cpu() for x in images])

    def __call__(self, batches: Iterable[Tensor]) -> dict[str, float]:
        """`batches` are [N, 3, S, S] in -1..1."""
        features = self._extract_features(batches)
        passthrough: Any = nn.Identity()  # the metrics receive features, not images
        passthrough.num_features = features.shape[1]
        subset_size = min(1000, len(features), len(self._reference_features))
        with warnings.catch_warnings(action="ignore"):  # KID warns that it buffers all features
            kid = KernelInceptionDistance(passthrough, 20, subset_size, sync_on_compute=False)
        fid = FrechetInceptionDistance(passthrough, sync_on_compute=False)
        for metric in (fid, kid):
            metric.update(self._reference_features, real=True)
            metric.update(features, real=False)
        return {
            f"FID, {self.name}": fid.compute().item(),
            f"KID, {self.name}": kid.compute()[0].item(),
        }
