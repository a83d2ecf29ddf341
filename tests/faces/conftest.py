"""Images that several face test modules share."""

import pytest

from support.images import encode_bytes, make_scene


@pytest.fixture(scope="module")
def group_photo(portraits):
    """Four faces, from about 250 px down to 40 px."""
    placements = [(200, 40, 60), (64, 1700, 900), (420, 700, 300), (110, 1300, 100)]
    return encode_bytes(
        make_scene(
            (1920, 1080),
            *[(p, *placement) for p, placement in zip(portraits, placements, strict=False)],
        )
    )
