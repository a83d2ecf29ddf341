"""The stored latent format."""

import json

import pytest

from extswap import Latent
from support.images import get_mean_difference


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_latent_file_loads_in_any_unicode_encoding(library, projection, tmp_path, encoding):
    response_body = {"latent": projection.latent.model_dump(), "error": 0.1}
    (path := tmp_path / "face.json").write_text(json.dumps(response_body, indent=1), encoding)
    assert (
        get_mean_difference(
            library.generate(latent=path, format="png").data, projection.reconstruction.data
        )
        < 0.01
    )


def test_latent_format_version_1_loads():
    text = '{"format_version": 1, "model": "0123456789abcdef", "values": [[0.5, -1.0]]}'
    assert Latent.model_validate_json(text).values == [[0.5, -1.0]]
