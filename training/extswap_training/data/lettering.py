"""Synthetic captions, as occluders."""

import random
import string

import cv2
import numpy as np
import torch
from torch import Tensor

from extswap_training.data.augment import sample_bernoulli, sample_uniform

ALPHABETS = (string.ascii_uppercase, string.ascii_letters + string.digits)
FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)


def _render_caption(size: int, seed: int) -> np.ndarray:
    """[2, size, size] uint8: the glyphs, and the glyphs with their outline."""
    rng, glyphs = random.Random(seed), np.zeros((size, size), np.uint8)
    text = "".join(rng.choices(rng.choice(ALPHABETS) + " " * 5, k=rng.randint(5, 18)))
    origin = round(size * rng.uniform(0, 0.45)), round(size * rng.uniform(0.33, 0.92))
    scale, thickness = size / 256 * rng.uniform(0.35, 1.2), rng.randint(1, max(1, size // 80))
    cv2.putText(glyphs, text, origin, rng.choice(FONTS), scale, (255,), thickness, cv2.LINE_AA)
    kernel = np.ones((rng.choice([1, 1, 3, 5]),) * 2, np.uint8)
    return np.stack([glyphs, cv2.dilate(glyphs, kernel)])


def add_lettering(images: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """Caption each image with `probability`. Returns the images and the [N, 1, S, S] alpha."""
    seeds = torch.randint(2**31, [len(images)]).tolist()
    masks = torch.from_numpy(np.stack([_render_caption(images.shape[-1], seed) for seed in seeds]))
    glyphs, alpha = (masks.to(images) / 255 * sample_bernoulli(images, probability)).chunk(2, 1)
    black_or_white = 2 * sample_bernoulli(images, 0.7) - 1
    random_color = 2 * sample_uniform(images, 3, 1, 1) - 1
    color = torch.lerp(random_color, black_or_white, sample_bernoulli(images, 0.7))
    return torch.lerp(torch.lerp(images, -color, alpha), color, glyphs), alpha
