"""Sampling of swap batches: targets from the training set, and synthetic source identities."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.faces.age_gender import encode_age_gender
from extswap.ops.images import limit_image_size
from extswap.ops.linalg import compute_covariance_root
from extswap_training.data.augment import augment_lighting, remove_caption, sample_normal
from extswap_training.data.codes import apply_affine, fit_ridge_regression
from extswap_training.data.eyewear import estimate_glasses_probability
from extswap_training.data.faces import FaceDataset
from extswap_training.trainers.common.context import FaceEncodings
from extswap_training.trainers.swap.config import BatchLayout, SwapConfig


@dataclass(frozen=True)
class SwapBatch:
    """B faces, of which M are mapped and F have full resolution. `layout` names the subsets."""

    layout: BatchLayout
    indices: Tensor  # [B], of the targets in the dataset
    targets: Tensor  # [B, 3, S, S], at the loss size
    full_size_targets: Tensor  # [F, 3, R, R]
    target_points: Tensor  # [M, 79, 3], the dataset's labels
    target_identities: Tensor  # [M, 512]
    target_glasses: Tensor  # [M], in 0..1
    source_identities: Tensor  # [M, 512]
    source_age_gender: Tensor  # [M, 2], as `encode_age_gender` returns it

    @property
    def mapped_targets(self) -> Tensor:
        return self.targets[self.layout.mapped]


class SwapSampler:
    def __init__(self, faces: FaceDataset, encodings: FaceEncodings, config: SwapConfig):
        self.faces, self.encodings, self.config = faces, encodings, config
        self.glasses = estimate_glasses_probability(faces)
        self.age_gender = encode_age_gender(faces.age, faces.gender)
        self._age_gender_regression = fit_ridge_regression(encodings.identities, self.age_gender)
        self._code_covariance_root = compute_covariance_root(encodings.codes)
        # An exponent below 0.5 flattens the spectrum: real people vary in more directions.
        variances, axes = torch.linalg.eigh(encodings.identities.T.cov())
        self._identity_axes = (axes * variances.clamp_min(0) ** 0.4).T

    def _sample_target_indices(self) -> Tensor:
        count, oversampling = self.config.batch.size, self.config.glasses_oversampling
        if not oversampling:
            return self.faces.sample_age_balanced_indices(count)
        candidates = self.faces.sample_age_balanced_indices(8 * count)
        return candidates[torch.multinomial(1 + oversampling * self.glasses[candidates], count)]

    def _load_targets(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """All targets at the loss size, and the full-resolution subset. Mapped ones are relit."""
        config, layout = self.config, self.config.batch
        images = remove_caption(self.faces.get_images(indices))
        relit = slice(layout.low_resolution_count, layout.mapped_count)
        images[relit] = augment_lighting(images[relit], config.lighting_amount)
        targets = limit_image_size(images, config.loss_size)
        if layout.low_resolution_count:  # these are cheaper to relight after resizing
            subset = layout.low_resolution
            targets[subset] = augment_lighting(targets[subset], config.lighting_amount)
        return targets, images[layout.full_resolution]

    def _perturb_identities(self, identities: Tensor) -> Tensor:
        directions = F.normalize(torch.randn_like(identities) @ self._identity_axes)
        return F.normalize(identities + torch.rand_like(directions[:, :1]) * directions)

    def _sample_sources(self, target_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Identities, and age and gender. Synthetic sources are biased towards older ages."""
        layout = self.config.batch
        random_indices = self.faces.sample_age_balanced_indices(layout.swapped_count)
        indices = torch.cat([random_indices, target_indices[layout.same]])
        base_identities = self.encodings.identities[indices]
        identities, age_gender = base_identities.clone(), self.age_gender[indices]
        identities[layout.swapped] = self._perturb_identities(base_identities[layout.swapped])
        age_gender += (identities - base_identities) @ self._age_gender_regression[:-1] / 2
        age_gender[layout.swapped, 0] += 0.06 + 0.1 * sample_normal(random_indices)
        lower, upper = age_gender.new_tensor([[-1.5, -0.25], [0.75, 0.25]])
        return identities, age_gender.clamp(lower, upper)

    def sample_batch(self, use_age_gender_labels: bool) -> SwapBatch:
        """Without `use_age_gender_labels`, age and gender are predicted from the embedding.

        That is all that a mapper without those inputs can know of them.
        """
        layout = self.config.batch
        indices = self._sample_target_indices()
        targets, full_size_targets = self._load_targets(indices)
        source_identities, source_age_gender = self._sample_sources(indices)
        if not use_age_gender_labels:
            source_age_gender = apply_affine(source_identities, self._age_gender_regression)
        return SwapBatch(
            layout,
            indices,
            targets,
            full_size_targets,
            target_points=self.faces.points[indices[layout.mapped]],
            target_identities=self.encodings.identities[indices[layout.mapped]],
            target_glasses=self.glasses[indices[layout.mapped]],
            source_identities=source_identities,
            source_age_gender=source_age_gender,
        )

    def sample_unmapped_codes(self, batch: SwapBatch) -> Tensor:
        """The codes of the coded faces, then those of the novel ones mixed with Gaussian noise."""
        layout = batch.layout
        codes = self.encodings.codes[batch.indices[layout.unmapped]]
        if not layout.novel_count:
            return codes
        noise_scale = 0.6 * torch.rand_like(codes[:, :1])
        noise_scale[: layout.coded_count] = 0
        noise = torch.randn_like(codes) @ self._code_covariance_root
        return (1 - noise_scale**2).sqrt() * codes + noise_scale * noise

    def sample_real_codes(self, count: int) -> Tensor:
        return self.encodings.codes[self.faces.sample_age_balanced_indices(count)]
