"""Face swaps with the starter's weights, with and without refinement."""

import itertools

import numpy as np
import pytest
import torch

from extswap import ExtswapError
from extswap.errors import InvalidParameter
from extswap.faces.age_gender import encode_age_gender
from extswap.faces.align import warp_crop
from extswap.faces.geometry import get_arcface_transform, get_five_points
from extswap.images.decode import DecodedImage
from extswap.ops.images import pixels_to_images
from extswap.schemas.requests import SwapRequest
from support.images import (
    encode_bytes,
    get_mean_difference,
    make_scene,
    open_bytes,
)
from support.pipelines import compute_identity_similarity, get_landmarks


def embed_identity(library, data):
    transform = get_arcface_transform(get_five_points(get_landmarks(library, data)))
    crop = torch.tensor(warp_crop(DecodedImage(open_bytes(data).convert("RGB")), transform, 112))
    return library.runner.components.identity(pixels_to_images(crop[None]))[0]


@pytest.mark.parametrize("index", range(4))
def test_result_has_source_identity_and_target_pose(library, portraits, index):
    source, target = encode_bytes(portraits[index]), encode_bytes(portraits[index + 4])
    result = library.swap(source, target).data
    to_source, to_target = (
        embed_identity(library, result) @ embed_identity(library, x) for x in (source, target)
    )
    assert to_source > max(0.3, to_target)
    assert (
        np.linalg.norm(
            get_landmarks(library, result) - get_landmarks(library, target), axis=1
        ).mean()
        < 5
    )


def test_strength_interpolates_identity(interface, library, source, target):
    results = [interface.swap(source, target, strength=strength) for strength in (0, 0.5, 1)]
    direction = embed_identity(library, source) - embed_identity(library, target)
    none, half, full = (embed_identity(library, result) @ direction for result in results)
    assert none < 0 < full
    assert none < half < full


def test_identity_extrapolation_reduces_target_similarity(library, portraits, monkeypatch):
    def measure_target_similarity():
        pairs = itertools.pairwise(map(encode_bytes, portraits[:5]))
        return sum(
            embed_identity(library, library.swap(a, b).data) @ embed_identity(library, b)
            for a, b in pairs
        )

    extrapolated = measure_target_similarity()
    monkeypatch.setattr("extswap.pipelines.swapper.IDENTITY_EXTRAPOLATION", 1)
    assert extrapolated < measure_target_similarity() - 0.1


def test_source_age_conditions_result_age(library, source, target, monkeypatch):
    def get_result_age(years):
        age_gender = encode_age_gender(torch.tensor([years]), torch.tensor([0.5]))
        monkeypatch.setattr(
            "extswap.faces.analysis.encode_age_gender",
            lambda ages, _: age_gender.expand(len(ages), 2),
        )
        return library.detect(library.swap(source, target, refine_steps=0).data)[0].age

    assert get_result_age(70.0) > get_result_age(22.0) + 8


def test_aligned_output_has_generator_resolution(interface, source, target):
    assert open_bytes(interface.swap(source, target, output="aligned")).size == (256, 256)


@pytest.mark.parametrize(
    "option", [{"strength": 2}, {"strength": "nan"}, {"target_face": "two"}, {"source_face": -1}]
)
def test_invalid_option_reports_field(interface, source, target, option):
    with pytest.raises(ExtswapError) as error_info:
        interface.swap(source, target, **option)
    assert (error_info.value.code, [error_info.value.field]) == ("invalid_parameter", list(option))


def test_refinement_increases_source_similarity(library, source, target):
    fractions = []
    baseline = library.swap(source, target, refine_steps=0).data
    refined = library.swap(source, target, refine_steps=15, progress=fractions.append).data
    assert (
        compute_identity_similarity(library, refined, source)
        > compute_identity_similarity(library, baseline, source) + 0.02
    )
    assert fractions == [0.5, 1]


def test_all_faces_are_refined_and_blended_after_last_slice(interface, portraits, source):
    target = encode_bytes(
        make_scene((420, 220), (portraits[1], 200, 0, 10), (portraits[2], 190, 220, 10))
    )
    result = open_bytes(
        interface.swap(source, target, target_face="all", refine_steps=11, format="png")
    )
    for box in [(60, 80, 140, 170), (280, 80, 350, 160)]:
        assert get_mean_difference(result.crop(box), open_bytes(target).crop(box)) > 2


def test_model_without_mapper_swaps_by_optimization(mapperless_library, library, source, target):
    result = mapperless_library.swap(source, target, refine_steps=30).data
    assert compute_identity_similarity(library, result, source) > compute_identity_similarity(
        library, result, target
    )
    request = SwapRequest(source=source, target=target)
    assert request.resolve_defaults(mapperless_library.runner.components.info).refine_steps > 0
    with pytest.raises(InvalidParameter, match="no mapper"):
        mapperless_library.swap(source, target, refine_steps=0)
