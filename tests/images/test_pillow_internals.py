"""The behavior that extswap needs from Pillow's private API."""

from PIL import Image

from extswap.images.pillow_internals import LazyFrames, detach_pixels
from support.images import encode_bytes, open_bytes


def test_detach_pixels_shares_pixels_and_drops_metadata():
    image = open_bytes(encode_bytes(Image.new("RGB", (4, 4)), "jpeg", comment="note"))
    image.load()
    detached = detach_pixels(image)
    image.putpixel((0, 0), (1, 2, 3))
    assert detached.getpixel((0, 0)) == (1, 2, 3)
    assert (type(detached), detached.info) == (Image.Image, {})
    assert image.info["comment"] == b"note"


def test_lazy_frames_consumes_one_frame_for_each_seek():
    frames = iter([Image.new("L", (4, 4), value) for value in (10, 20, 30)])
    lazy_frames = LazyFrames(frames, frame_count=3)
    for index, expected in enumerate([10, 20]):
        lazy_frames.seek(index)
        assert lazy_frames.getpixel((0, 0)) == expected
    assert len(list(frames)) == 1
