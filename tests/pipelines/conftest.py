"""Models and latents that several pipeline test modules share."""

import numpy as np
import pytest

from extswap import ExtSwap, Latent
from extswap.bundles.store import save_bundle


@pytest.fixture(scope="session")
def mapperless_library(library, tmp_path_factory):
    """A bundle with only the starter's generator, like an imported one."""
    networks = {"generator": library.runner.components.generator}
    return ExtSwap(
        save_bundle(tmp_path_factory.mktemp("bare"), networks, name="b", licence="").directory
    )


@pytest.fixture(scope="session")
def archived_latent(library):
    """A latent of the starters of 0.2 and 0.3."""
    mean = (
        library.runner.components.find_generator("28b9919505eb262a").mapping.w_avg.numpy().round(1)
    )
    values = mean + 0.5 * np.random.RandomState(0).randn(14, 256)
    return Latent(model="28b9919505eb262a", values=values.tolist())
