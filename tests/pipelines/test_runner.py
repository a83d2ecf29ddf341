"""Batches of requests through `PipelineRunner`."""

import numpy as np
import pytest

from extswap import ExtswapError
from extswap.errors import OutOfMemory
from extswap.pipelines.swapper import FaceSwapper
from extswap.schemas.requests import DetectRequest, GenerateRequest, SwapRequest
from support.images import (
    encode_bytes,
    get_mean_difference,
)
from support.pipelines import get_landmarks, run_batch


def test_results_are_independent_of_other_requests_in_batch(library, portraits):
    files = [encode_bytes(portrait) for portrait in portraits]
    swaps = [
        SwapRequest(source=files[index], target=files[index + 1], strength=index / 3, format="png")
        for index in range(4)
    ]
    faces = [GenerateRequest(seed=index, truncation=index / 3, format="png") for index in range(4)]
    invalid = SwapRequest(source=b"text", target=files[0])
    error, *batched = run_batch(library, [invalid, *swaps]) + run_batch(library, faces)
    assert isinstance(error, ExtswapError)
    for request, result in zip(swaps + faces, batched, strict=True):
        (unbatched,) = run_batch(library, [request])
        assert get_mean_difference(result.images[0].data, unbatched.images[0].data) < 0.1
    detections = run_batch(library, [DetectRequest(image=file) for file in files[:3]])
    np.testing.assert_allclose(
        detections[2].faces[0].landmarks, get_landmarks(library, files[2]), atol=0.1
    )


def test_warm_up_fails_if_swap_runs_out_of_memory(library, monkeypatch):
    def raise_error(*arguments):
        raise OutOfMemory("The device is full.")

    monkeypatch.setattr(FaceSwapper, "blend_faces", raise_error)
    with pytest.raises(OutOfMemory):
        library.runner.warm_up()
