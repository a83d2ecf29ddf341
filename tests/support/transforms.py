"""Hypothesis strategies for crop transforms in a 256 px image."""

import numpy as np
from hypothesis import strategies as st

from extswap.faces.geometry import (
    make_similarity,
)


def make_transform_strategy(min_side, max_side, centers):
    def build_transform(side, angle, x, y):
        side = np.array(side * np.exp(1j * angle))
        return make_similarity(side, complex(x, y) - side * (0.5 + 0.5j))

    return st.builds(
        build_transform, st.floats(min_side, max_side), st.floats(-3.2, 3.2), centers, centers
    )


ANY_TRANSFORM = make_transform_strategy(10, 900, st.floats(-500, 900))


INTERIOR_TRANSFORM = make_transform_strategy(30, 160, st.floats(120, 136))
