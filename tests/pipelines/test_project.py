"""Projection of a photo into W or W+."""

from extswap.images.provenance import SourceType
from support.images import encode_bytes, get_mean_difference, open_bytes


def test_projection_error_is_below_encoder_and_mean_latent_errors(
    library, mapperless_library, target, projection
):
    encoder_error, mean_error = (
        model.project(target, steps=0).error for model in (library, mapperless_library)
    )
    assert projection.error < 0.6 * encoder_error < 0.6 * mean_error
    assert (
        get_mean_difference(
            encode_bytes(open_bytes(projection.reconstruction.data).resize((256, 256))), target
        )
        < 12
    )


def test_projected_latent_regenerates_reconstruction(interface, target):
    latent, reconstruction = interface.project(target, steps=11, space="w")
    assert len(latent.values) == 1
    assert (
        get_mean_difference(interface.generate(latent=latent, format="png"), reconstruction) < 0.01
    )
    assert SourceType.GENERATED.encode() in reconstruction
