"""Morphs between seeds, latents and photos."""

import pytest
from PIL import Image

from extswap import ExtSwap
from extswap.errors import ContentRefused, NoFace
from extswap.images.provenance import SourceType
from support.images import encode_bytes, get_mean_difference
from support.pipelines import decode_frames


@pytest.mark.parametrize("format", ["webp", "mp4"])
def test_morph_interpolates_smoothly_between_endpoints(interface, library, projection, format):
    data = interface.morph(7, projection.latent, frames=9, format=format)
    frames = decode_frames(data, format)
    assert len(frames) == 9
    assert get_mean_difference(frames[0], library.generate(7).data) < 4
    assert get_mean_difference(frames[-1], projection.reconstruction.data) < 4
    assert max(map(get_mean_difference, frames, frames[1:])) < 0.4 * get_mean_difference(
        frames[0], frames[-1]
    )
    assert SourceType.GENERATED.encode() in data


def test_morph_projects_photo_endpoints(interface, library, target):
    frames = decode_frames(interface.morph(3, target, frames=2, steps=2), "webp")
    assert get_mean_difference(frames[1], library.project(target, steps=2).reconstruction.data) < 4


def test_morph_and_project_validate_and_screen_photos(library, target):
    with pytest.raises(NoFace, match="end"):
        library.morph(target, encode_bytes(Image.new("RGB", (99, 99))))
    strict_library = ExtSwap(min_age_years=99)
    for operation in (
        lambda: strict_library.project(target),
        lambda: strict_library.morph(1, target),
    ):
        with pytest.raises(ContentRefused):
            operation()
