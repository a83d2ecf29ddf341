"""Sampling for the fusion network: augmented adult targets, and source identities."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from extswap.faces.age_gender import encode_age_gender
from extswap.faces.embedding import crop_for_recognition
from extswap.faces.geometry import CROP_SIZE, EYES, INNER_LIPS, JAW, NOSE_TIP
from extswap.networks.landmarks import LandmarkNetwork
from extswap.ops.images import resize_images, warp_images
from extswap.ops.linalg import compute_covariance_root
from extswap_training.data import augment, regions
from extswap_training.data.codes import fit_ridge_regression
from extswap_training.data.expressions import paint_shut_eyes, sample_expression_offsets
from extswap_training.data.eyewear import estimate_glasses_probability, make_rim_mask
from extswap_training.data.faces import FaceDataset, compute_inverse_frequencies
from extswap_training.data.lettering import add_lettering
from extswap_training.data.occlusion import add_occlusions
from extswap_training.engine.precision import wrap_in_autocast
from extswap_training.errors import BadDataset
from extswap_training.trainers.fusion.config import FusionTrainerConfig


class Embeddings(NamedTuple):
    teacher: Tensor  # [N, 512]
    encoder: Tensor  # [N, D], by the bundle's identity encoder, as in the service


class RegionMasks(NamedTuple):
    """Each [N, C, S, S] in 0..1, with one channel unless noted."""

    editable: Tensor  # the visible face
    inner: Tensor  # the brows, eyes, nose and mouth
    occluders: Tensor
    teeth: Tensor
    eyes: Tensor
    boxes: Tensor  # three channels: the boxes of both eyes and of the inner lips
    rims: Tensor


@dataclass(frozen=True)
class FusionBatch:
    targets: Tensor  # [N, 3, 256, 256]
    points: Tensor  # [N, 79, 3], as the landmark network predicts them
    visibility: Tensor  # [N, 1, S, S], likewise
    masks: RegionMasks
    source_indices: Tensor  # [N], of the dataset face that dominates each source
    strength: Tensor  # [N, 1]
    source: Embeddings
    goal: Embeddings  # the source, corrected to wear the target's glasses
    target: Embeddings
    age_gender: Tensor  # [N, 2], at `strength`


class FusionSampler:
    def __init__(
        self,
        faces: FaceDataset,
        recognisers: tuple[nn.Module, nn.Module],
        landmarks: LandmarkNetwork,
        config: FusionTrainerConfig,
    ):
        """`recognisers` are the networks of `Embeddings`."""
        self.faces, self._landmarks, self._config = faces, wrap_in_autocast(landmarks), config
        if not (is_adult := faces.age >= config.min_age_years).any():
            raise BadDataset(f"The fusion stage needs faces aged {config.min_age_years:g} or over.")
        self._source_weights = is_adult * compute_inverse_frequencies(faces.age / 10) ** 0.4
        yaw = faces.points[:, NOSE_TIP, 0] - faces.points[:, [JAW[0], JAW[-1]], 0].mean(1)
        self._target_weights = self._source_weights * (1 + 20 * yaw.abs())
        self._age_gender = encode_age_gender(faces.age, faces.gender)
        self._glasses = estimate_glasses_probability(faces)[:, None]

        # Both networks' embeddings side by side, so that noise and mixtures stay consistent.
        embeddings = [self._embed_dataset(network) for network in recognisers]
        self._embedding_dims = [x.shape[1] for x in embeddings]
        self._embeddings = torch.cat(embeddings, 1)
        self._covariance_root = compute_covariance_root(self._embeddings[is_adult].double()).float()
        covariates = torch.cat([self._glasses, self._age_gender], 1)[is_adult]
        self._glasses_direction = fit_ridge_regression(covariates, self._embeddings[is_adult])[0]

    @torch.no_grad()
    def _embed_dataset(self, network: nn.Module) -> Tensor:
        """A mirror image shares the embedding of its original."""
        faces = self.faces
        batches = torch.arange(len(faces) // 2, device=faces.device).split(32)
        crops = (crop_for_recognition(faces.get_images(x), faces.points[x]) for x in batches)
        progress = tqdm(crops, "embedding", len(batches), disable=None)
        return torch.cat([wrap_in_autocast(network)(batch) for batch in progress]).repeat(2, 1)

    def _split_embeddings(self, embeddings: Tensor) -> Embeddings:
        return Embeddings(*map(F.normalize, embeddings.split(self._embedding_dims, 1)))

    def _sample_sources(self, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Indices, joint embeddings, age and gender, and glasses."""
        first, second = torch.multinomial(self._source_weights, 2 * count, True).chunk(2)
        is_mixed = augment.sample_uniform(first, 1) < self._config.mixed_source_fraction
        weight = 0.5 * is_mixed * augment.sample_uniform(first, 1)
        embeddings, age_gender, glasses = (
            torch.lerp(x[first], x[second], weight)
            for x in (self._embeddings, self._age_gender, self._glasses)
        )
        noise = torch.randn_like(embeddings) @ self._covariance_root
        noise_scale = 0.6 * is_mixed * augment.sample_uniform(first, 1)
        return first, embeddings + noise_scale * noise, age_gender, glasses

    def _load_targets(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Unoccluded images and their labeled landmarks, under random expressions and lighting."""
        images, points = self.faces.get_images(indices), self.faces.points[indices]
        is_shut = augment.sample_uniform(images) < self._config.shut_eye_fraction
        images[is_shut] = paint_shut_eyes(images[is_shut], points[is_shut])
        jitter = augment.sample_jitter(images, shift=0.008, zoom=0.025, degrees=2)
        points = augment.transform_points_to_crop(jitter, points)
        offsets = sample_expression_offsets(points, CROP_SIZE)
        images = warp_images(images, jitter, CROP_SIZE, offsets, mode="bicubic").clamp(-1, 1)
        images[::2] = augment.augment_lighting(images[::2], 0.9)
        images[::3] = augment.augment_quality(images[::3])
        return images, points

    def _make_masks(
        self, points: Tensor, face_mask: Tensor, occluders: Tensor, glasses: Tensor
    ) -> RegionMasks:
        dilated_face = resize_images(F.max_pool2d(face_mask, 3, 1, 1), CROP_SIZE)
        left_eye, right_eye, teeth = (
            regions.render_polygons(points[:, part], CROP_SIZE) for part in (*EYES, INNER_LIPS)
        )
        boxes = [regions.render_boxes(points[:, p], CROP_SIZE, 0.006) for p in (*EYES, INNER_LIPS)]
        rim_weight = glasses.clamp_min(self._config.bare_rim_weight)[..., None, None]
        return RegionMasks(
            editable=dilated_face * (1 - occluders),
            inner=regions.render_density(points[:, JAW[-1] + 1 : 68], 0.05, CROP_SIZE),
            occluders=occluders,
            teeth=teeth,
            eyes=left_eye + right_eye,
            boxes=torch.cat(boxes, 1),
            rims=rim_weight * make_rim_mask(points, CROP_SIZE),
        )

    @torch.no_grad()
    def sample_batch(self, count: int) -> FusionBatch:
        indices = torch.multinomial(self._target_weights, count, True)
        clean_targets, points = self._load_targets(indices)
        face_mask = self._landmarks(clean_targets).mask_logits.sigmoid()
        occluded, occluders = add_occlusions(clean_targets)
        is_occluded = augment.sample_bernoulli(occluded, 0.5)
        targets, lettering = add_lettering(torch.lerp(clean_targets, occluded, is_occluded), 0.06)
        occluders = torch.maximum(is_occluded * occluders, lettering)
        output = self._landmarks(targets)
        # Half of the occluders count as undetected, so that the draft paints over them.
        undetected = face_mask * augment.sample_bernoulli(targets, 0.5)

        source_indices, source, age_gender, source_glasses = self._sample_sources(count)
        glasses = self._glasses[indices]
        goal = source + (glasses - source_glasses) * self._glasses_direction
        # Of the partial strengths, the lower half is 0 and the upper half is uniform.
        quantile = augment.sample_uniform(indices, 1) / self._config.partial_strength_fraction
        strength = (2 * quantile - 1).clamp(0, 1)
        return FusionBatch(
            targets=targets,
            points=output.points,
            visibility=torch.maximum(output.mask_logits.sigmoid(), undetected),
            masks=self._make_masks(points, face_mask, occluders, glasses),
            source_indices=source_indices,
            strength=strength,
            source=self._split_embeddings(source),
            goal=self._split_embeddings(goal),
            target=self._split_embeddings(self._embeddings[indices]),
            age_gender=torch.lerp(self._age_gender[indices], age_gender, strength),
        )
