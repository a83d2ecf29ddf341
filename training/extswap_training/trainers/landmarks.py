"""The `landmarks` stage: supervised training under crops as imprecise as a detector's."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from extswap.faces.analysis import ALIGNMENT_PASS_COUNT
from extswap.faces.geometry import compute_yaw_degrees, get_ffhq_transform, get_five_points
from extswap.networks.landmarks import LandmarkNetwork
from extswap.ops.images import make_jitter_transforms, resize_images, warp_images
from extswap.runtime.devices import move_to_device
from extswap_training.data.augment import (
    augment_lighting,
    augment_quality,
    sample_bernoulli,
    sample_jitter,
    sample_uniform,
    transform_points_to_crop,
)
from extswap_training.data.expressions import get_shut_eye_points, paint_shut_eyes
from extswap_training.data.faces import FaceDataset
from extswap_training.data.lettering import add_lettering
from extswap_training.data.occlusion import add_occlusions, make_visibility_label, render_non_faces
from extswap_training.engine.checkpoint import read_module_state
from extswap_training.engine.contact_sheets import draw_landmarks
from extswap_training.engine.optimizer import Optimizer, OptimizerConfig
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.engine.trainer import Losses, ScheduleConfig, ScheduledTrainer, Step
from extswap_training.trainers.common.context import StageContext

UPRIGHT_DEGREES, ROTATED_DEGREES = 30, 50  # the confidence has no label between these rolls
MAX_LANDMARK_ROLL_DEGREES = 65  # beyond this, the service retries from another quarter turn
LETTERING_MARGIN = 0.016  # of the side: the visibility label excludes this much around a stroke


@dataclass(frozen=True, kw_only=True)
class LandmarkTrainerConfig(ScheduleConfig):
    batch_size: int = 32
    optimizer: OptimizerConfig = field(default=OptimizerConfig(0.004, weight_decay=0.05))
    points_weight: float = 30.0
    depth_weight: float = 0.3
    """Relative to x and y. Depth is used only to measure pose."""
    mask_weight: float = 2.0
    gender_weight: float = 0.3
    confidence_weight: float = 0.5
    shut_eyes_probability: float = 0.06
    lettering_probability: float = 0.2
    roll_probability: float = 0.16
    """Of a uniformly random roll. Like `non_face_fraction`, it needs the confidence head."""
    non_face_fraction: float = 0.125
    low_resolution_probability: float = 0.12


class Examples(NamedTuple):
    images: Tensor  # [N, 3, S, S]
    points: Tensor  # [N, 79, 3]
    masks: Tensor  # [N, 1, S/2, S/2]
    roll_degrees: Tensor  # [N], absolute; infinite for a non-face


def _load_network(context: StageContext) -> LandmarkNetwork:
    """A checkpoint decides whether there is a confidence head. Otherwise the preset can add one."""
    preset_config = context.run.preset.landmarks
    loaded: LandmarkNetwork = context.load_network("landmarks", preset_config)
    has_confidence = preset_config.has_confidence or loaded.config.has_confidence
    if state := read_module_state(context.run.directory / context.stage_name, "landmarks"):
        has_confidence = any(key.startswith("confidence.") for key in state)
    if has_confidence == loaded.config.has_confidence:
        return loaded
    network = LandmarkNetwork(replace(loaded.config, has_confidence=has_confidence))
    network.load_state_dict(loaded.state_dict(), strict=False)
    return move_to_device(network, context.run.device)


def _compute_weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """[N, ...] `losses` and [N] `weights`, which may all be zero."""
    return (losses.reshape(len(weights), -1).mean(1) * weights).sum() / weights.sum().clamp_min(1)


def _make_visibility_labels(faces: FaceDataset) -> Tensor:
    """[len(faces), R, R] uint8."""
    unmirrored = torch.arange(len(faces) // 2).split(256)
    pixels = (x for indices in unmirrored for x in faces.image_dataset.get_pixels(indices).numpy())
    labels = map(make_visibility_label, pixels, faces.points.cpu().numpy())
    masks = torch.from_numpy(np.stack(list(labels)))
    return torch.cat([masks, masks.flip(2)]).to(faces.device)


class LandmarkTrainer(ScheduledTrainer):
    def __init__(self, context: StageContext, config: LandmarkTrainerConfig):
        self.config: LandmarkTrainerConfig = config
        self.batch_size = config.batch_size
        self.network = _load_network(context)
        self.faces = context.load_faces(self.network.config.input_size)
        self.masks = _make_visibility_labels(self.faces)
        yaw = torch.from_numpy(compute_yaw_degrees(self.faces.points.cpu().numpy()))
        self.sampling_weights = 1 + (yaw.to(self.faces.device) / 22).pow(3).clamp(max=10)
        self.modules = nn.ModuleDict({"landmarks": self.network})
        self.optimizers = [Optimizer(self.network.parameters(), config.optimizer)]

    def _make_occluded_faces(self, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Aligned images with shut eyes, occluders and lettering, their landmarks and masks."""
        images, points = self.faces.get_images(indices), self.faces.points[indices]
        is_shut = sample_bernoulli(images, self.config.shut_eyes_probability)
        images, occlusion = add_occlusions(images.lerp(paint_shut_eyes(images, points), is_shut))
        points = points.lerp(get_shut_eye_points(points), is_shut[:, 0])
        images, lettering = add_lettering(images, self.config.lettering_probability)
        radius = round(LETTERING_MARGIN * images.shape[-1])
        lettering = F.max_pool2d((2.5 * lettering).clamp(max=1), 2 * radius + 1, 1, radius)
        return images, points, self.masks[indices, None] / 255 * (1 - occlusion) * (1 - lettering)

    @torch.no_grad()
    def _make_hard_negatives(self, faces: Tensor) -> Tensor:
        """Non-faces after the service's alignment passes, which seek the most face-like crop."""
        crops = images = render_non_faces(faces)
        transforms = torch.eye(3, device=images.device)
        was_training = self.network.training
        self.network.eval()  # these passes must not update the batch norm statistics
        for _ in range(ALIGNMENT_PASS_COUNT):
            five_points = get_five_points(self.network(crops).points.cpu().numpy())
            transforms = transforms @ torch.from_numpy(get_ffhq_transform(five_points)).to(images)
            crops = warp_images(images, transforms, images.shape[-1])
        self.network.train(was_training)
        return crops

    def _make_examples(self, indices: Tensor) -> Examples:
        config, size = self.config, self.network.config.input_size
        images, points, masks = self._make_occluded_faces(indices)
        jitter = sample_jitter(images, shift=0.06, zoom=0.16, degrees=17)
        transforms = torch.lerp(torch.eye(3).to(jitter), jitter, sample_uniform(jitter, 1, 1))
        non_face_count = 0
        if self.network.config.has_confidence:
            non_face_count = round(config.non_face_fraction * len(images))
            is_rolled = sample_bernoulli(images, config.roll_probability).flatten(1)
            turns = sample_uniform(images, 4) * is_rolled
            transforms = transforms @ make_jitter_transforms(turns, shift=0, zoom=0, degrees=360)
        crops = warp_images(images, transforms, size)
        roll_degrees = transforms[:, 1, 0].atan2(transforms[:, 0, 0]).rad2deg().abs()
        if non_face_count:  # the last rows, which `add_occlusions` leaves unchanged
            crops[-non_face_count:] = self._make_hard_negatives(images[-non_face_count:])
            roll_degrees[-non_face_count:] = torch.inf
            # Non-faces are upsampled patches, so some faces must be equally blurred.
            blurred = resize_images(resize_images(crops, int(torch.randint(24, 65, []))), size)
            crops = crops.lerp(blurred, sample_bernoulli(crops, config.low_resolution_probability))
        return Examples(
            augment_quality(augment_lighting(crops)),
            transform_points_to_crop(transforms, points),
            warp_images(masks, transforms, size // 2),
            roll_degrees,
        )

    def compute_losses(self, step: Step) -> Losses:
        config, average = self.config, _compute_weighted_mean
        cross_entropy = partial(F.binary_cross_entropy_with_logits, reduction="none")
        indices = torch.multinomial(self.sampling_weights, self.batch_size, replacement=True)
        images, points, masks, roll = self._make_examples(indices)
        output = wrap_in_autocast(self.network)(images)
        is_upright = (roll < UPRIGHT_DEGREES).float()
        # A rolled face's landmarks only have to give the next alignment pass its crop.
        point_weights = is_upright.maximum(0.3 * (roll <= MAX_LANDMARK_ROLL_DEGREES))
        error = (output.points - points).abs()
        point_error = error[..., :2].mean(2) + config.depth_weight * error[..., 2]
        age_error = ((output.age + 10).log() - (self.faces.age[indices] + 10).log()).abs()
        mask_error = cross_entropy(output.mask_logits, masks)
        gender_error = cross_entropy(output.gender_logit, self.faces.gender[indices])
        losses = {
            "points": config.points_weight * average(point_error, point_weights),
            "mask": config.mask_weight * average(mask_error, is_upright),
            "age": average(age_error, is_upright),
            "gender": config.gender_weight * average(gender_error, is_upright),
        }
        if output.confidence_logit is not None:
            has_label = is_upright + (roll >= ROTATED_DEGREES)
            confidence_error = cross_entropy(output.confidence_logit, is_upright)
            losses["confidence"] = config.confidence_weight * average(confidence_error, has_label)
        return losses

    def render_samples(self) -> list[Tensor]:
        """Inputs, predicted landmarks, label masks and predicted masks."""
        images, _, masks, _ = self._make_examples(self.faces.sample_indices(16))
        output = self.network(images)
        mask_rows = [2 * x.expand(-1, 3, -1, -1) - 1 for x in (masks, output.mask_logits.sigmoid())]
        return [images, draw_landmarks(images, output.points), *mask_rows]

    def export_networks(self) -> dict[str, nn.Module]:
        return {"landmarks": self.network}
