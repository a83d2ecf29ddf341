"""Running pipelines directly, and measuring their results."""

import io

import av
import numpy as np
import torch
from PIL import ImageSequence

from extswap import ExtswapError
from extswap.schemas.slices import RequestSlice
from support.images import (
    open_bytes,
)


def compute_identity_similarity(library, first, second):
    """The cosine similarity of the identity embeddings of two aligned images' center crops."""
    crops = [
        open_bytes(x).convert("RGB").resize((160, 160)).crop((24, 26, 136, 138))
        for x in (first, second)
    ]
    embeddings = library.runner.components.identity(
        torch.tensor(np.stack(crops)).permute(0, 3, 1, 2) / 127.5 - 1
    )
    return float(embeddings[0] @ embeddings[1])


def decode_frames(data, format):
    if format == "webp":
        return [frame.convert("RGB") for frame in ImageSequence.Iterator(open_bytes(data))]
    return [frame.to_image() for frame in av.open(io.BytesIO(data)).decode(video=0)]


def get_landmarks(library, data):
    return np.array(library.detect(data)[0].landmarks)


def run_batch(library, requests):
    """Run single-slice `requests` as one batch, and return each one's `Result` or error."""
    outcomes = library.runner.run([RequestSlice(request) for request in requests])
    return [item if isinstance(item, ExtswapError) else item.result for item in outcomes]
