"""Encoding: color profiles, transparency and metadata of the output."""

import io

import pytest
from PIL import ExifTags, Image, ImageCms

from extswap.images.decode import SRGB
from support import icc
from support.images import (
    encode_bytes,
    get_changed_mask,
    get_mean_difference,
    get_pixels,
    open_bytes,
)


def test_wide_gamut_target_keeps_profile_and_colors(interface, source, photo, reference_result):
    profile = icc.make_wide_gamut_profile(gamma=1.4)
    wide = ImageCms.profileToProfile(photo, SRGB, io.BytesIO(profile))
    result = open_bytes(
        interface.swap(source, encode_bytes(wide, icc_profile=profile), format="png")
    )
    assert result.info["icc_profile"] == profile
    assert not get_changed_mask(result, wide)[:, 270:].any()
    assert (
        get_mean_difference(
            ImageCms.profileToProfile(result, io.BytesIO(profile), SRGB), reference_result
        )
        < 1.5
    )


@pytest.mark.parametrize("format", ["png", "webp"])
def test_alpha_channel_is_preserved(interface, source, photo, format):
    alpha = Image.linear_gradient("L").resize(photo.size)
    image = Image.merge("RGBA", (*photo.split(), alpha))
    result = open_bytes(interface.swap(source, encode_bytes(image), format=format))
    assert result.getchannel("A").tobytes() == alpha.tobytes()


def test_transparent_target_defaults_to_png(library, source, photo):
    image = photo.quantize(255)
    data = encode_bytes(image, "gif", transparency=image.getpixel((319, 0)))
    result = open_bytes(library.swap(source, data).data)
    assert (result.format, result.getpixel((319, 0))[3]) == ("PNG", 0)
    assert get_pixels(library.swap(source, data, format="jpeg").data)[0, 319].min() > 250


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_input_metadata_is_removed(interface, photo, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "PRIVATE camera"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "PRIVATE place"
    data = encode_bytes(photo, "jpeg", exif=exif, comment="PRIVATE note", xmp=b"<PRIVATE/>")
    result = interface.swap(data, data, format=format)
    assert b"PRIVATE" not in result
    assert not open_bytes(result).getexif()
