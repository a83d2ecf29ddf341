"""Resolving stored latents, including those of archived generators."""

import hashlib

import numpy as np
import pytest

from extswap import ExtSwap, Latent
from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.errors import InvalidParameter, WrongModel
from extswap.pipelines.latents import sample_z
from extswap.schemas.requests import GenerateRequest
from support.images import encode_bytes, get_mean_difference, open_bytes
from support.pipelines import decode_frames, run_batch


def test_latent_is_rejected_only_by_different_generator(library, mapperless_library, projection):
    assert (
        mapperless_library.generate(latent=projection.latent).data
        == library.generate(latent=projection.latent).data
    )
    foreign = projection.latent.model_copy(update={"model": "0" * 16})
    with pytest.raises(WrongModel, match="latent"):
        library.generate(latent=foreign)
    with pytest.raises(WrongModel, match="end"):
        library.morph(1, foreign)


def test_latent_with_wrong_shape_is_rejected(library, projection):
    with pytest.raises(InvalidParameter, match="rows of"):
        library.generate(latent=projection.latent.model_copy(update={"values": [[1.0]]}))


def test_archived_latent_generates_unchanged_image(interface, archived_latent):
    face = open_bytes(interface.generate(latent=archived_latent, format="png"))
    expected = [[115, 89, 104, 124], [90, 126, 121, 89], [96, 138, 138, 101], [97, 109, 111, 101]]
    np.testing.assert_allclose(np.array(face.convert("L").reduce(64), int), expected, atol=1)
    assert (
        get_mean_difference(
            encode_bytes(face),
            ExtSwap(STARTER_DIRECTORY / "earlier")
            .generate(latent=archived_latent, format="png")
            .data,
        )
        == 0
    )


def test_starter_keeps_fingerprint_and_synthesis_weights_of_0_4(library):
    components = library.runner.components
    weights = (x.contiguous().numpy() for x in components.generator.synthesis.state_dict().values())
    assert hashlib.sha256(b"".join(weights)).hexdigest()[:16] == "cb0115eb762ed2ab"
    assert components.info.generator_fingerprint == "4772d03f010078f1"


def test_archived_and_current_latents_share_batch_and_morph(library, archived_latent, projection):
    requests = [
        GenerateRequest(latent=x, format="png") for x in (archived_latent, projection.latent)
    ]
    requests += [GenerateRequest(seed=7, format="png")]
    unbatched = [run_batch(library, [request])[0].images[0].data for request in requests]
    batched = [result.images[0].data for result in run_batch(library, requests)]
    assert max(map(get_mean_difference, unbatched, batched)) < 0.1
    frames = decode_frames(library.morph(archived_latent, projection.latent, frames=2).data, "webp")
    assert max(map(get_mean_difference, frames, unbatched)) < 4
    retagged = archived_latent.model_copy(update={"model": projection.latent.model})
    assert get_mean_difference(library.generate(latent=retagged).data, unbatched[0]) > 4


def test_style_mix_with_archived_latent_uses_archived_generator(library, archived_latent):
    values = library.runner.components.generator.mapping(sample_z(7, 256)[None], 0.7).tolist()
    seed_7, options = (
        Latent(model=archived_latent.model, values=values),
        {"crossover": 1, "format": "png"},
    )
    expected = ExtSwap(STARTER_DIRECTORY / "earlier").generate(
        latent=[seed_7, archived_latent], **options
    )
    assert (
        get_mean_difference(
            library.generate(latent=[7, archived_latent], **options).data, expected.data
        )
        < 0.1
    )
