"""Age and gender estimated from the face alone. If hair counted, a mapper would age only that."""

import torch
from torch import Tensor
from torch.nn import functional as F

from extswap.faces.age_gender import encode_age_gender
from extswap.networks.landmarks import LandmarkNetwork
from extswap.ops.images import resize_images
from extswap_training.data.augment import augment_lighting
from extswap_training.data.codes import apply_affine, fit_ridge_regression
from extswap_training.data.faces import FaceDataset
from extswap_training.engine.precision import autocast

MAX_EXAMPLE_COUNT = 4096


class AgeGenderProbe:
    """A linear probe on the landmark network's features, fitted on masked images of `size` px."""

    @torch.no_grad()
    def __init__(self, landmarks: LandmarkNetwork, faces: FaceDataset, size: int):
        self._landmarks = landmarks
        torch.manual_seed(
            0
        )  # the probe is not checkpointed, so a resumed run must fit the same one
        indices = faces.sample_age_balanced_indices(min(MAX_EXAMPLE_COUNT, len(faces)))
        batches = (
            augment_lighting(resize_images(faces.get_images(chunk), size), amount=0.4)
            for chunk in indices.split(32)
        )
        features = torch.cat([self._extract_features(x, landmarks(x).mask_logits) for x in batches])
        labels = encode_age_gender(faces.age[indices], faces.gender[indices])
        self._probe = fit_ridge_regression(features, labels)
        # Predictions regress towards the mean, so labels are shrunk in the same way.
        self._shrinkage = fit_ridge_regression(labels, apply_affine(features, self._probe))

    def _extract_features(self, images: Tensor, mask_logits: Tensor) -> Tensor:
        mask = resize_images(mask_logits.detach().sigmoid(), images.shape[-1])
        with autocast(images.device):
            return self._landmarks.extract_features(images * mask)[-1].mean((2, 3)).float()

    def compute_loss(self, images: Tensor, mask_logits: Tensor, age_gender: Tensor) -> Tensor:
        predictions = apply_affine(self._extract_features(images, mask_logits), self._probe)
        return F.l1_loss(predictions, apply_affine(age_gender, self._shrinkage))
