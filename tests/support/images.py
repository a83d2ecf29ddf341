"""Building and comparing test images."""

import io

import numpy as np
from PIL import Image


def open_bytes(data):
    return Image.open(io.BytesIO(data))


def encode_bytes(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def get_pixels(image):
    """[H, W, 3] RGB floats, from an image or a file's bytes."""
    image = open_bytes(image) if isinstance(image, bytes) else image
    return np.asarray(image.convert("RGB"), float)


def get_mean_difference(first, second):
    return np.abs(get_pixels(first) - get_pixels(second)).mean()


def get_changed_mask(first, second):
    return (get_pixels(first) != get_pixels(second)).any(2)


def make_scene(size, *placements):
    """A uniform background with each (portrait, side, left, top) pasted on it."""
    scene = Image.new("RGB", size, (120, 130, 125))
    for portrait, side, left, top in placements:
        scene.paste(portrait.resize((side, side), Image.Resampling.LANCZOS), (left, top))
    return scene


def add_noise(image, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (image.height, image.width, 1))
    return Image.fromarray((get_pixels(image) + noise).round().clip(0, 255).astype(np.uint8))
