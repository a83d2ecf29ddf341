"""Animation encoding, with the same marking as images. Frames are consumed one at a time."""

import io
from collections.abc import Iterator
from itertools import chain
from uuid import UUID

import av
from PIL import Image

from extswap.images.encode import get_save_options
from extswap.images.pillow_internals import LazyFrames
from extswap.images.provenance import Signer, SourceType, build_xmp_packet
from extswap.schemas.defaults import AnimationFormat

MEDIA_TYPES = {"webp": "image/webp", "mp4": "video/mp4"}
FRAMES_PER_SECOND = 25
XMP_BOX_UUID = UUID("be7acfcb-97a9-42e8-9c71-999491e3afac")  # from Adobe's XMP specification
BT601_COLORSPACE = 5


def _encode_webp(frames: Iterator[Image.Image], frame_count: int, xmp: str) -> bytes:
    file, first_frame = io.BytesIO(), next(frames)
    first_frame.save(
        file,
        "webp",
        save_all=True,
        append_images=[LazyFrames(frames, frame_count - 1)],
        duration=1000 // FRAMES_PER_SECOND,
        kmax=1,  # only key frames, so that no frame is encoded twice
        **get_save_options("webp", xmp),
    )
    return file.getvalue()


def _encode_mp4(frames: Iterator[Image.Image], xmp: str) -> bytes:
    file, first_frame = io.BytesIO(), next(frames)
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("h264", FRAMES_PER_SECOND, {"crf": "17", "preset": "fast"})
        codec = stream.codec_context
        codec.width, codec.height = first_frame.size
        codec.colorspace = BT601_COLORSPACE  # as converted; untagged, players guess by frame size
        for frame in chain([first_frame], frames):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    box = b"uuid" + XMP_BOX_UUID.bytes + xmp.encode()
    return file.getvalue() + (4 + len(box)).to_bytes(4) + box


def encode_animation(
    frames: Iterator[Image.Image], frame_count: int, format: AnimationFormat, signer: Signer | None
) -> bytes:
    xmp = build_xmp_packet(SourceType.GENERATED)
    data = _encode_webp(frames, frame_count, xmp) if format == "webp" else _encode_mp4(frames, xmp)
    return signer.sign(data, MEDIA_TYPES[format], SourceType.GENERATED) if signer else data
