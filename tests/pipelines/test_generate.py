"""Generation from seeds and latents, and style mixing."""

import pytest

from extswap.errors import InvalidParameter
from support.images import (
    get_mean_difference,
)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"latent": [1, 2, 3]}, "latent"),
        ({"latent": 1, "seed": 1}, "latent"),
        ({"latent": 1, "gender": "male"}, "latent"),
        ({"latent": b"{broken"}, "latent"),
        ({"latent": [1, 2], "crossover": 99}, "crossover"),
        ({"age": (50, 40)}, "age"),
    ],
)
def test_conflicting_options_report_field(library, options, field):
    with pytest.raises(InvalidParameter) as error_info:
        library.generate(**options)
    assert error_info.value.field == field


def test_style_mix_splits_layers_at_crossover(interface):
    first, second = (interface.generate(seed=seed) for seed in (1, 2))
    early, late = (interface.generate(latent=[1, 2], crossover=layers) for layers in (1, 13))
    assert get_mean_difference(early, second) < get_mean_difference(early, first)
    assert get_mean_difference(late, first) < get_mean_difference(late, second)


def test_seed_determines_image(interface, library):
    face = interface.generate(seed=7, format="png")
    assert get_mean_difference(face, library.generate(7, format="png").data) < 0.01
    assert get_mean_difference(face, interface.generate(seed=8, format="png")) > 5
    assert len(interface.detect(face)) == 1


def test_zero_truncation_ignores_seed(interface):
    assert interface.generate(seed=1, truncation=0) == interface.generate(seed=2, truncation=0)


def test_seeds_are_consecutive_across_slices_and_wraparound(library):
    seeds = [face.seed for face in library.generate_many(11, 2**32 - 2)]
    assert seeds == [2**32 - 2, 2**32 - 1, *range(9)]
