"""Image encoding. Every output image passes through here, and is marked as synthetic."""

import io
import zlib
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from extswap.errors import InvalidParameter
from extswap.images.decode import DecodedImage
from extswap.images.provenance import Signer, SourceType, build_xmp_packet
from extswap.schemas.defaults import ImageFormat

MAX_SIDE_BY_FORMAT = {"jpeg": 65500, "webp": 16383, "png": 2**31 - 1}


def get_save_options(format: ImageFormat, xmp: str) -> dict[str, Any]:
    if format == "png":
        chunks = PngInfo()
        chunks.add_itxt("XML:com.adobe.xmp", xmp)
        return {"pnginfo": chunks, "compress_type": zlib.Z_RLE}
    if format == "webp":
        return {"xmp": xmp.encode(), "quality": 92, "method": 2}
    return {"xmp": xmp.encode(), "quality": 95, "subsampling": "4:4:4"}


def encode_image(
    decoded: DecodedImage, format: ImageFormat, source_type: SourceType, signer: Signer | None
) -> bytes:
    """JPEG has no alpha channel, so a transparent image is composited over white."""
    image, size = decoded.rgb, "{} x {} px".format(*decoded.rgb.size)
    if max(image.size) > (max_side := MAX_SIDE_BY_FORMAT[format]):
        detail = f"{format} allows at most {max_side} px per side, got {size}. Use png."
        raise InvalidParameter(detail, "format")
    if decoded.alpha and format == "jpeg":
        image = Image.composite(image, Image.new("RGB", image.size, "white"), decoded.alpha)
    elif decoded.alpha:
        image = Image.merge("RGBA", (*image.split(), decoded.alpha))
    options = get_save_options(format, build_xmp_packet(source_type))
    file = io.BytesIO()
    try:
        image.save(file, format, icc_profile=decoded.icc_profile or b"", **options)
    except ValueError:  # WebP also limits the size of its first partition
        detail = f"The {format} encoder cannot store this {size} image. Use png."
        raise InvalidParameter(detail, "format") from None
    data = file.getvalue()
    return signer.sign(data, f"image/{format}", source_type) if signer else data
