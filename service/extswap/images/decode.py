"""Decoding a file's bytes to the pixels that an image viewer would show."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import filetype
import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageChops, ImageCms, UnidentifiedImageError

from extswap.errors import BadImage, EmptyFile, ExtswapError, TooLarge, UnsupportedFormat
from extswap.images.limits import ImageLimits
from extswap.images.pillow_internals import detach_pixels

Pixels = NDArray[np.uint8]

PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
SUPPORTED_EXTENSIONS = ("jpg", "png", "apng", "webp", "avif", "heic", "gif", "bmp", "tif")
HARD_MAX_MEGAPIXELS = 178.9  # Pillow raises DecompressionBombError beyond this
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass
class DecodedImage:
    """An upright image. RGB pixels stay in the color space of `icc_profile`, to avoid any loss."""

    rgb: Image.Image
    alpha: Image.Image | None = None
    icc_profile: bytes | None = None

    @cached_property
    def _srgb_transforms(self) -> tuple[ImageCms.ImageCmsTransform, ImageCms.ImageCmsTransform]:
        """To sRGB, and from it."""
        profile = ImageCms.ImageCmsProfile(io.BytesIO(self.icc_profile or b""))
        return (
            ImageCms.buildTransform(profile, SRGB, "RGB", "RGB"),
            ImageCms.buildTransform(SRGB, profile, "RGB", "RGB"),
        )

    def to_srgb(self, pixels: Pixels) -> Pixels:
        if not self.icc_profile:
            return pixels
        return np.asarray(self._srgb_transforms[0].apply(Image.fromarray(pixels)))

    def from_srgb(self, pixels: Pixels) -> Pixels:
        if not self.icc_profile:
            return pixels
        return np.asarray(self._srgb_transforms[1].apply(Image.fromarray(pixels)))

    def downscale(self, max_side: float) -> Pixels:
        """The whole image in sRGB, with its longer side at most `max_side` px."""
        scale = min(1, max_side / max(self.rgb.size))
        width, height = (max(1, round(side * scale)) for side in self.rgb.size)
        resized = self.rgb.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
        return self.to_srgb(np.asarray(resized))


@contextmanager
def _translate_decoder_errors(data: bytes, field: str) -> Iterator[None]:
    """Decoders raise exceptions of every type on damaged files."""
    try:
        yield
    except (ExtswapError, MemoryError):
        raise
    except Image.DecompressionBombError:
        limit = f"{HARD_MAX_MEGAPIXELS} megapixels"
        raise TooLarge(f"The image exceeds the decoder's limit of {limit}.", field) from None
    except Exception as error:
        is_unknown = filetype.guess_extension(data) not in SUPPORTED_EXTENSIONS
        if is_unknown and isinstance(error, UnidentifiedImageError):
            formats = "JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF"
            raise UnsupportedFormat(f"The file is not a {formats} image.", field) from None
        raise BadImage("The image is truncated or damaged.", field) from None


def _read_header(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if not pi_heif.is_supported(data):
            raise
        return pi_heif.HeifImageFile(io.BytesIO(data))  # registering it would be process-wide


def open_image(data: bytes, field: str, limits: ImageLimits) -> Image.Image:
    """Check a file against `limits`, from its header alone. Errors name the request's `field`."""
    if not data:
        raise EmptyFile("The file is empty.", field)
    if len(data) > limits.max_file_bytes:
        raise TooLarge(f"The file exceeds max_file_mb ({limits.max_file_mb:g} MB).", field)
    with _translate_decoder_errors(data, field):
        image = _read_header(data)
    max_megapixels = min(limits.max_megapixels, HARD_MAX_MEGAPIXELS)
    if image.width * image.height > max_megapixels * 1e6:
        size = f"{image.width} x {image.height} px"
        raise TooLarge(f"The image is {size}, over max_megapixels ({max_megapixels:g}).", field)
    return image


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Pillow reduces high-bit-depth RGB itself, but would clip high-bit-depth gray to white."""
    if image.mode == "F":
        return image.point(lambda value: value * 255 + 0.5).convert("L")
    if image.mode.startswith("I"):
        gray = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
        if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
            gray = ImageChops.invert(gray)  # a WhiteIsZero TIFF
        if "transparency" in image.info:
            gray.putalpha(Image.fromarray(np.asarray(image) != image.info["transparency"]))
        return gray
    return image


def _read_orientation(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` is not used, as it fails if any other tag is malformed."""
    with suppress(Exception):
        return TRANSPOSE_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _parse_profile(data: bytes | None, mode: str) -> ImageCms.ImageCmsProfile | None:
    """As viewers do, ignore a profile that is damaged or does not match the pixel `mode`."""
    if not data:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(data))
        ImageCms.buildTransform(profile, SRGB, mode, "RGB")
        if mode == "RGB":  # the swapped face is converted back to this profile
            ImageCms.buildTransform(SRGB, profile, "RGB", "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    return profile


def decode_image(data: bytes, field: str, limits: ImageLimits) -> DecodedImage:
    """Decode the first frame, upright, and drop all metadata except the color profile."""
    image = open_image(data, field, limits)
    with _translate_decoder_errors(data, field):
        image.load()
        icc_profile, transpose = image.info.get("icc_profile"), _read_orientation(image)
        image = _convert_to_8_bit(image)
        if transpose is not None:
            image = image.transpose(transpose)
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        if alpha and alpha.getextrema() == (255, 255):
            alpha = None
        image = detach_pixels(image)
        mode = {"LA": "L", "1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
        if image.mode != mode:
            image = image.convert(mode)
        profile = _parse_profile(icc_profile, mode)
        if mode == "RGB":
            return DecodedImage(image, alpha, icc_profile if profile else None)
        if profile:
            to_srgb = ImageCms.buildTransform(profile, SRGB, mode, "RGB")
            return DecodedImage(to_srgb.apply(image), alpha)
        return DecodedImage(image.convert("RGB"), alpha)
