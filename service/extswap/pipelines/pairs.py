"""The input of a swap: which identity goes onto which face."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from extswap.faces.analysis import AlignedFace, Identity
from extswap.faces.embedding import IDENTITY_EXTRAPOLATION, mix_embeddings
from extswap.runtime.rows import concat_rows


@dataclass(frozen=True)
class FacePair:
    source: Identity  # one row
    target: AlignedFace
    target_identity: Identity  # one row
    frame_index: int  # of the frame that contains `target`
    strength: float  # from 0 (the target's identity) to 1 (the source's)


class SwapTargets(NamedTuple):
    """What refinement and compositing need of each pair. Unlike `FacePair`, it is serializable."""

    frame_index: Tensor  # [N]
    strength: Tensor  # [N]
    transform: Tensor  # this and the next three are those of `AlignedFace`, stacked
    pixels: Tensor
    points: Tensor
    visibility: Tensor
    target_embedding: Tensor  # [N, D]: the face's original identity
    embedding: Tensor  # this and the next two are its new `Identity`, at `strength`
    recogniser_embedding: Tensor
    age_gender: Tensor
    extrapolated_embedding: Tensor  # `recogniser_embedding`, by `IDENTITY_EXTRAPOLATION`


def stack_pairs(pairs: Sequence[FacePair]) -> SwapTargets:
    source = concat_rows([pair.source for pair in pairs])
    target = concat_rows([pair.target_identity for pair in pairs])
    strength = torch.tensor([[float(pair.strength)] for pair in pairs])
    return SwapTargets(
        frame_index=torch.tensor([pair.frame_index for pair in pairs]),
        strength=strength[:, 0],
        transform=torch.from_numpy(np.stack([pair.target.transform for pair in pairs])),
        pixels=torch.stack([pair.target.pixels for pair in pairs]),
        points=torch.stack([pair.target.points for pair in pairs]),
        visibility=torch.stack([pair.target.visibility for pair in pairs]),
        target_embedding=target.embedding,
        embedding=mix_embeddings(target.embedding, source.embedding, strength),
        recogniser_embedding=mix_embeddings(
            target.recogniser_embedding, source.recogniser_embedding, strength
        ),
        age_gender=torch.lerp(target.age_gender, source.age_gender, strength),
        extrapolated_embedding=mix_embeddings(
            target.recogniser_embedding,
            source.recogniser_embedding,
            IDENTITY_EXTRAPOLATION * strength,
        ),
    )
