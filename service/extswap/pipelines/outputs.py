"""From pixels to the encoded, marked `Picture`s of a result."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from PIL import Image

from extswap.images.animation import MEDIA_TYPES, encode_animation
from extswap.images.decode import DecodedImage
from extswap.images.encode import encode_image
from extswap.images.provenance import Signer, SourceType
from extswap.pipelines.portraits import Portraits
from extswap.runtime.stages import time_stage
from extswap.schemas.defaults import AnimationFormat, ImageFormat
from extswap.schemas.results import Picture


class PictureEncoder:
    """With a `certificate` and `key`, it also signs a C2PA manifest."""

    def __init__(self, certificate: Path | None, key: Path | None, algorithm: str):
        self._certificate = certificate
        self._key = key
        self._algorithm = algorithm

    @cached_property
    def _signer(self) -> Signer | None:
        if self._certificate and self._key:
            return Signer(self._certificate, self._key, self._algorithm)
        return None

    def encode_image(
        self, image: DecodedImage, format: ImageFormat, source_type: SourceType
    ) -> Picture:
        with time_stage("encode"):
            data = encode_image(image, format, source_type, self._signer)
        width, height = image.rgb.size
        return Picture(data=data, media_type=f"image/{format}", width=width, height=height)

    def encode_portrait(
        self, portraits: Portraits, index: int, format: ImageFormat, seed: int | None = None
    ) -> Picture:
        image = DecodedImage(Image.fromarray(portraits.pixels[index].numpy()))
        picture = self.encode_image(image, format, SourceType.GENERATED)
        age, gender = (
            round(portraits.age[index].item(), 1),
            round(portraits.gender[index].item(), 2),
        )
        return picture.model_copy(update={"seed": seed, "age": age, "gender": gender})

    def encode_animation(
        self, frames: Iterator[Image.Image], frame_count: int, size: int, format: AnimationFormat
    ) -> Picture:
        data = encode_animation(frames, frame_count, format, self._signer)
        return Picture(data=data, media_type=MEDIA_TYPES[format], width=size, height=size)
