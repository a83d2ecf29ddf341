"""`/swap`: puts a source photo's identity on the selected faces of a target photo.

    preprocess    load the faces, embed their identities, and predict w+ by the paper's equation
    step          refine w+ by `refine_steps` of gradient descent, which may be 0
    postprocess   synthesize the faces, blend them into the photo, and encode it

This module handles requests and files. `FaceSwapper` does the computation.
"""

from dataclasses import dataclass, replace

import torch
from PIL import Image

from extswap.errors import InvalidParameter
from extswap.faces.analysis import FaceAnalyzer
from extswap.images.decode import DecodedImage
from extswap.images.provenance import SourceType
from extswap.pipelines.base import ResumablePipeline
from extswap.pipelines.inputs import FaceLoader, FaceQuery, RequestFaces
from extswap.pipelines.optimizer import LatentVariables, OptimizationState, load_optimization_state
from extswap.pipelines.outputs import PictureEncoder
from extswap.pipelines.pairs import FacePair, SwapTargets
from extswap.pipelines.swap_objectives import SwapOptimization
from extswap.pipelines.swapper import FaceSwapper, RenderedFaces
from extswap.runtime.batch import RequestBatch, map_groups
from extswap.runtime.rows import map_concatenated, split_rows
from extswap.schemas.requests import SwapRequest
from extswap.schemas.results import Result

SwapFaces = RequestFaces[SwapRequest]


@dataclass(frozen=True)
class SwapState:
    request: SwapRequest
    optimization: SwapOptimization  # one row for each pair
    frames: list[DecodedImage] | None  # None after `resume`, as only the last slice needs them


def _get_face_queries(request: SwapRequest) -> list[FaceQuery]:
    return [
        # No pixel of the source reaches the output, so its content is not screened.
        FaceQuery("source", request.source_face, screen_content=False),
        FaceQuery("target", request.target_face, limit_yaw=request.output == "photo"),
    ]


class SwapPipeline(ResumablePipeline[SwapRequest, SwapState]):
    def __init__(
        self,
        loader: FaceLoader,
        analyzer: FaceAnalyzer,
        swapper: FaceSwapper,
        picture_encoder: PictureEncoder,
    ):
        self._loader = loader
        self._analyzer = analyzer
        self._swapper = swapper
        self._picture_encoder = picture_encoder

    def preprocess(self, requests: RequestBatch[SwapRequest]) -> RequestBatch[SwapState]:
        faces = self._loader.load_faces(requests.map(self._check_refine_steps), _get_face_queries)
        return faces.map_batched(self._create_states)

    def resume(self, request: SwapRequest, resume_state: bytes) -> SwapState:
        return SwapState(request, load_optimization_state(resume_state, SwapTargets), frames=None)

    def step(self, states: list[SwapState]) -> list[SwapState]:
        refined = {}
        for output in {state.request.output for state in states}:
            group = [state.optimization for state in states if state.request.output == output]
            refined[output] = iter(self._swapper.refine_latents(group, is_raw=output == "aligned"))
        return [replace(s, optimization=next(refined[s.request.output])) for s in states]

    def postprocess(self, outputs: RequestBatch[SwapState]) -> RequestBatch[Result]:
        aligned, photos = outputs.partition(lambda state: state.request.output == "aligned")
        photo_results = photos.map_batched(self._render_faces).map_concurrently(self._blend_photo)
        return photo_results | aligned.map_concurrently(self._render_aligned)

    def _check_refine_steps(self, request: SwapRequest) -> SwapRequest:
        if not (request.refine_steps or self._swapper.has_mapper):
            detail = "refine_steps must be at least 1 for a model with no mapper, got 0."
            raise InvalidParameter(detail, "refine_steps")
        return request

    def _pair_faces(self, items: list[SwapFaces]) -> list[list[FacePair]]:
        """Pair each request's source with each of its targets, which all lie in frame 0."""
        is_refined = any(request.refine_steps for request, _ in items)
        identities = map_groups(
            lambda faces: self._analyzer.embed_identities(faces, use_recogniser=is_refined),
            [faces["source"] + faces["target"] for _, faces in items],
        )
        pairs_by_request = []
        for (request, faces), (source, *target_identities) in zip(items, identities, strict=True):
            targets = zip(faces["target"], target_identities, strict=True)
            pairs_by_request.append(
                [
                    FacePair(source, face, identity, frame_index=0, strength=request.strength)
                    for face, identity in targets
                ]
            )
        return pairs_by_request

    def _create_states(self, items: list[SwapFaces]) -> list[SwapState]:
        pairs_by_request = self._pair_faces(items)
        encoded = self._swapper.predict_latents(
            [pair for pairs in pairs_by_request for pair in pairs]
        )
        encoded_by_request = split_rows(encoded, list(map(len, pairs_by_request)))
        states = []
        for (request, faces), (ws, targets) in zip(items, encoded_by_request, strict=True):
            variables = LatentVariables.create(ws, request.optimization_steps)
            frames = [faces["target"][0].image]
            states.append(SwapState(request, OptimizationState(variables, targets), frames))
        return states

    def _render_faces(self, states: list[SwapState]) -> list[tuple[SwapState, RenderedFaces]]:
        rendered = map_concatenated(
            self._swapper.render_faces, [state.optimization for state in states]
        )
        return list(zip(states, rendered, strict=True))

    def _blend_photo(self, item: tuple[SwapState, RenderedFaces]) -> Result:
        state, rendered = item
        frames = state.frames or [self._loader.decode_upload(state.request.target, "target")]
        self._swapper.blend_faces(frames, state.optimization.targets, rendered)
        return self._build_result(state.request, frames[0])

    def _render_aligned(self, state: SwapState) -> Result:
        side_by_side = torch.cat(list(self._swapper.render_raw_images(state.optimization)), 1)
        return self._build_result(
            state.request, DecodedImage(Image.fromarray(side_by_side.numpy()))
        )

    def _build_result(self, request: SwapRequest, image: DecodedImage) -> Result:
        format = request.format or ("png" if image.alpha else "jpeg")
        return Result(images=[self._picture_encoder.encode_image(image, format, SourceType.EDITED)])
