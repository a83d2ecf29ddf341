"""Decoding: formats, orientations, pixel modes, profiles and invalid files."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from extswap import ExtswapError
from extswap.images.decode import decode_image
from extswap.images.limits import ImageLimits
from support import icc
from support.images import (
    encode_bytes,
    get_mean_difference,
    open_bytes,
)

FORMATS = ["jpeg", "png", "webp", "heic", "avif", "gif", "bmp", "tiff"]


Transpose = Image.Transpose


STORED_TRANSPOSES = [
    None,
    Transpose.FLIP_LEFT_RIGHT,
    Transpose.ROTATE_180,
    Transpose.FLIP_TOP_BOTTOM,
    Transpose.TRANSPOSE,
    Transpose.ROTATE_90,
    Transpose.TRANSVERSE,
    Transpose.ROTATE_270,
]


def encode_as(image, format, **options):
    if format != "heic":
        return encode_bytes(image, format, quality=95, **options)
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(
        file, quality=90, enc_params={"preset": "ultrafast"}, **options
    )
    return file.getvalue()


def encode_with_orientation(image, orientation, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    transpose = STORED_TRANSPOSES[orientation - 1]
    stored = image.copy() if transpose is None else image.transpose(transpose)
    return encode_as(stored, format, exif=exif.tobytes())


def decode_pixels(data):
    return decode_image(data, "image", ImageLimits()).rgb


@pytest.mark.parametrize("format", FORMATS)
def test_swap_matches_reference_for_each_format(interface, source, photo, reference_result, format):
    assert (
        get_mean_difference(
            interface.swap(source, encode_as(photo, format), format="png"), reference_result
        )
        < 3
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_swap_matches_reference_for_each_orientation(
    interface, source, photo, reference_result, orientation
):
    result = interface.swap(
        source, encode_with_orientation(photo, orientation, "jpeg"), format="png"
    )
    assert get_mean_difference(result, reference_result) < 2


@pytest.mark.parametrize("format", ["png", "webp", "heic", "avif", "tiff"])
def test_orientation_is_applied_once_in_each_format(photo, format):
    for orientation in range(1, 9):
        assert (
            get_mean_difference(
                decode_pixels(encode_with_orientation(photo, orientation, format)), photo
            )
            < 3
        ), orientation


def test_malformed_exif_is_tolerated(photo):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    mistyped = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)
    assert (
        get_mean_difference(
            decode_pixels(
                encode_bytes(photo.transpose(Transpose.ROTATE_90), "jpeg", exif=mistyped)
            ),
            photo,
        )
        < 4
    )
    assert (
        get_mean_difference(decode_pixels(encode_bytes(photo, exif=b"Exif\0\0nonsense")), photo)
        == 0
    )


def test_16_bit_gray_keeps_transparency_and_polarity():
    image = Image.fromarray(np.array([[1028, 65535]], np.uint16))
    assert (
        decode_image(encode_bytes(image, transparency=1028), "", ImageLimits()).alpha.tobytes()
        == b"\0\xff"
    )
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    negative = encode_bytes(image, "tiff").replace(black_is_zero, black_is_zero[:-2] + b"\0\0")
    assert decode_pixels(negative).getpixel((0, 0)) == (251, 251, 251)


def encode_16_bit(image, extension):
    values = np.asarray(image).astype(np.uint16) * 257
    return cv2.imencode(extension, values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


@pytest.mark.parametrize(
    ("mode", "encode"),
    [
        ("RGB", lambda image: encode_bytes(image.convert("CMYK"), "jpeg", quality=98)),
        ("RGB", lambda image: encode_bytes(image.quantize(256))),
        ("RGB", lambda image: encode_16_bit(image, ".png")),
        ("RGB", lambda image: encode_bytes(image, icc_profile=b"not a profile")),
        (
            "RGB",
            lambda image: encode_bytes(image, "jpeg", quality=95, progressive=True) + b"a video",
        ),
        (
            "RGB",
            lambda image: encode_bytes(
                image, "mpo", save_all=True, append_images=[image.rotate(90)]
            ),
        ),
        ("L", encode_bytes),
        ("L", lambda image: encode_16_bit(image, ".png")),
        ("L", lambda image: encode_16_bit(image, ".tiff")),
    ],
    ids=[
        "cmyk",
        "palette",
        "rgb16",
        "bad-profile",
        "motion-photo",
        "mpo",
        "gray",
        "gray16",
        "gray16-tiff",
    ],
)
def test_swap_matches_reference_for_each_pixel_mode(
    interface, library, source, photo, mode, encode
):
    image = photo.convert(mode)
    expected = library.swap(source, encode_bytes(image.convert("RGB")), format="png").data
    assert get_mean_difference(interface.swap(source, encode(image), format="png"), expected) < 3


def test_gray_and_cmyk_profiles_are_applied():
    gray = encode_bytes(Image.new("L", (8, 8), 55), icc_profile=icc.make_linear_gray_profile())
    cmyk = encode_bytes(
        Image.new("CMYK", (8, 8), (255, 0, 0, 128)),
        "tiff",
        icc_profile=icc.make_black_only_cmyk_profile(),
    )
    assert decode_pixels(gray).getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=1)
    assert decode_pixels(cmyk).getpixel((0, 0)) == pytest.approx((118, 118, 118), abs=2)


def make_png_with_header_size(width, height):
    """A 1 x 1 PNG whose header declares `width` x `height`, so it cannot be decoded."""
    data = encode_bytes(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("field", ["source", "target"])
@pytest.mark.parametrize(
    ("corrupt", "code"),
    [
        (lambda data: b"", "empty_file"),
        (lambda data: data[: len(data) // 2], "bad_image"),
        (lambda data: data[:20], "bad_image"),
        (lambda data: b"<html>Not found</html>", "unsupported_format"),
        (lambda data: encode_bytes(open_bytes(data), "ppm"), "unsupported_format"),
        (lambda data: make_png_with_header_size(11_000, 10_001), "too_large"),
        (lambda data: make_png_with_header_size(60_000, 60_000), "too_large"),
        (lambda data: data.ljust(32 * 2**20 + 1, b"\0"), "too_large"),
        (lambda data: encode_bytes(Image.new("RGB", (200, 200), "teal")), "no_face"),
        (lambda data: encode_bytes(Image.new("RGB", (1, 1))), "no_face"),
        (lambda data: encode_bytes(Image.new("RGB", (2_000_000, 1))), "no_face"),
    ],
    ids=[
        "empty",
        "truncated",
        "header",
        "html",
        "ppm",
        "pixels",
        "bomb",
        "bytes",
        "blank",
        "one-pixel",
        "one-row",
    ],
)
def test_invalid_file_reports_code_and_field(interface, source, target, field, corrupt, code):
    files = {"source": source, "target": target}
    with pytest.raises(ExtswapError) as error_info:
        interface.swap(**files | {field: corrupt(files[field])})
    assert (error_info.value.code, error_info.value.field) == (code, field)


@pytest.mark.parametrize("format", FORMATS)
def test_truncated_file_is_rejected(photo, format):
    data = encode_as(photo, format)
    with pytest.raises(ExtswapError) as error_info:
        decode_pixels(data[: len(data) * 2 // 3])
    assert error_info.value.code == "bad_image"


SAMPLES = [
    encode_as(Image.radial_gradient("L").resize((40, 32)).convert("RGB"), f) for f in FORMATS
]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SAMPLES), st.dictionaries(st.integers(0, 400), st.integers(0, 255)))
def test_corrupted_file_decodes_or_raises_extswap_error(sample, replacements):
    data = bytes(replacements.get(index, byte) for index, byte in enumerate(sample))
    try:
        assert decode_image(data, "image", ImageLimits(max_megapixels=1)).rgb.mode == "RGB"
    except ExtswapError as error:
        assert error.code in ("bad_image", "unsupported_format", "too_large")
