"""The `identity` stage: distillation of the teacher, on identities mixed from pairs of faces."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.losses.identity import compute_identity_loss
from extswap.networks.identity import INPUT_SIZE, IdentityConfig, IdentityEncoder
from extswap.ops.images import blur_images, warp_images
from extswap.runtime.devices import move_to_device
from extswap_training.data.augment import (
    augment_lighting,
    augment_quality,
    sample_bernoulli,
    sample_elastic_offsets,
    sample_jitter,
    sample_smooth_noise,
    sample_uniform,
)
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import autocast
from extswap_training.engine.pretrained import Teacher
from extswap_training.engine.trainer import Losses, ScheduleConfig, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext


@dataclass(frozen=True, kw_only=True)
class IdentityTrainerConfig(ScheduleConfig):
    batch_size: int = 64
    optimizer: OptimizerConfig = field(default=OptimizerConfig(0.003, weight_decay=0.05))
    resolution: int = 160
    """Faces are loaded at this size. At 160 px an ArcFace crop needs almost no resizing."""
    neighbor_count: int = 400
    """A face is mixed with one of this many nearest neighbors in pose."""


def _create_hint_projections(config: IdentityConfig) -> nn.ModuleList:
    """From the encoder's last three maps (14, 7 and 7 px) to the teacher's (14, 7 and 3 px)."""
    channels = [width for width, _ in config.tokeniser[-2:]] + [config.width]
    sizes = zip(channels, Teacher.FEATURE_CHANNELS[1:], (1, 1, 2), strict=True)
    return nn.ModuleList(
        nn.Conv2d(in_channels, out_channels, stride, stride)
        for in_channels, out_channels, stride in sizes
    )


def _find_pose_neighbors(points: Tensor, count: int) -> Tensor:
    """[N, count]: the indices of the nearest landmark sets."""
    shapes, count = points.flatten(1), min(count, len(points))
    return torch.cat(
        [torch.cdist(chunk, shapes).topk(count, largest=False)[1] for chunk in shapes.split(512)]
    )


class IdentityTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: IdentityTrainerConfig):
        self.config, self.batch_size, run = config, config.batch_size, context.run
        self.encoder: IdentityEncoder = context.load_network("identity", run.preset.identity)
        self.teacher = run.teacher
        self.faces = context.load_faces(config.resolution)
        self.neighbors = _find_pose_neighbors(self.faces.points, config.neighbor_count)
        self.hints = move_to_device(_create_hint_projections(self.encoder.config), run.device)
        self.modules = nn.ModuleDict({"identity": self.encoder, "hints": self.hints})
        self.optimizers = [Optimizer(self.modules.parameters(), config.optimizer)]

    def _sample_crops(self, indices: Tensor) -> Tensor:
        jitter = sample_jitter(indices, shift=0.008, zoom=0.02, degrees=1.5)
        transforms = self.faces.arcface_transforms[indices] @ jitter
        offsets = sample_elastic_offsets(indices, 0.018, INPUT_SIZE)
        images = self.faces.get_images(indices)
        return warp_images(images, transforms, INPUT_SIZE, offsets).contiguous()

    def _sample_mixed_faces(self, count: int) -> Tensor:
        indices = self.faces.sample_indices(count)
        partners = self.neighbors[indices, torch.randint_like(indices, self.neighbors.shape[1])]
        first, second = self._sample_crops(indices), self._sample_crops(partners)
        second = second + (first - second).mean((2, 3), keepdim=True)
        mask = (3 * sample_smooth_noise(first, 1, 4, INPUT_SIZE)).sigmoid()
        mixed = torch.lerp(first, second, mask * sample_bernoulli(first, 0.85))
        # Generated faces are smooth and young. Sharpening simulates wrinkles and harsh light.
        detail = mixed - blur_images(mixed, sigma=0.027)
        mixed = mixed + detail * sample_bernoulli(mixed, 0.4) * sample_uniform(mixed, 1, 1, 1)
        return augment_quality(augment_lighting(mixed, amount=0.7))

    def compute_losses(self, step: Step) -> Losses:
        crops = self._sample_mixed_faces(self.batch_size)
        with autocast(crops.device):
            teacher_embeddings, teacher_maps = self.teacher.extract_features(crops)
            embeddings, feature_maps = self.encoder.extract_features(crops)
            projected = [hint(x) for hint, x in zip(self.hints, feature_maps[-3:], strict=True)]
        hint_losses = [
            F.mse_loss(x.float(), F.batch_norm(target.float(), None, None, training=True))
            for x, target in zip(projected, teacher_maps[1:], strict=True)
        ]
        return {
            "embedding": compute_identity_loss(embeddings, teacher_embeddings).mean(),
            "hints": (1.5 - step.budget_fraction) * torch.stack(hint_losses).mean(),
        }

    def render_samples(self) -> list[Tensor]:
        """Queries, then their nearest of 128 other faces by the teacher and by the encoder."""
        crops = self._sample_mixed_faces(12 + 128)
        queries, gallery = crops.split([12, 128])
        rows = [queries]
        for network in (self.teacher, self.encoder):
            query_embeddings, gallery_embeddings = network(crops).split([12, 128])
            rows.append(gallery[(query_embeddings @ gallery_embeddings.T).argmax(1)])
        return rows

    def export_networks(self) -> dict[str, nn.Module]:
        return {"identity": self.encoder}
