"""`/morph`: animates the linear interpolation in W+ between two faces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.ops.images import images_to_pixels
from extswap.pipelines.base import ResumablePipeline
from extswap.pipelines.inputs import FaceLoader, FaceQuery, RequestFaces
from extswap.pipelines.latents import LatentResolver, ResolvedLatent
from extswap.pipelines.optimizer import load_optimization_state
from extswap.pipelines.outputs import PictureEncoder
from extswap.pipelines.projector import ProjectionOptimization, ProjectionTargets, Projector
from extswap.runtime.batch import RequestBatch
from extswap.runtime.executor import DeviceExecutor
from extswap.schemas.requests import MorphRequest
from extswap.schemas.results import Result

FRAMES_PER_CHUNK = 8  # frames are encoded as they are rendered, which bounds memory


@dataclass(frozen=True)
class MorphState:
    request: MorphRequest
    endpoints: dict[str, ResolvedLatent]  # those given as seeds or latents, by field
    optimization: ProjectionOptimization | None  # one row for each photo, if there is any


def _get_face_queries(request: MorphRequest) -> list[FaceQuery]:
    return [FaceQuery(field, 0) for field in request.uploads]


class MorphPipeline(ResumablePipeline[MorphRequest, MorphState]):
    def __init__(
        self,
        components: ModelComponents,
        executor: DeviceExecutor,
        loader: FaceLoader,
        projector: Projector,
        resolver: LatentResolver,
        picture_encoder: PictureEncoder,
    ):
        self._components = components
        self._executor = executor
        self._loader = loader
        self._projector = projector
        self._resolver = resolver
        self._picture_encoder = picture_encoder

    def preprocess(self, requests: RequestBatch[MorphRequest]) -> RequestBatch[MorphState]:
        faces = self._loader.load_faces(requests, _get_face_queries)
        return faces.map_concurrently(self._create_state)

    def resume(self, request: MorphRequest, resume_state: bytes) -> MorphState:
        optimization = load_optimization_state(resume_state, ProjectionTargets)
        return MorphState(request, self._resolve_endpoints(request), optimization)

    def step(self, states: list[MorphState]) -> list[MorphState]:
        refined = iter(
            self._projector.refine_latents([s.optimization for s in states if s.optimization])
        )
        return [replace(s, optimization=next(refined)) if s.optimization else s for s in states]

    def postprocess(self, outputs: RequestBatch[MorphState]) -> RequestBatch[Result]:
        return outputs.map_concurrently(self._build_result)

    def _resolve_endpoints(self, request: MorphRequest) -> dict[str, ResolvedLatent]:
        return {
            field: self._resolver.resolve(face, request.truncation, field)
            for field, face in (("start", request.start), ("end", request.end))
            if not isinstance(face, bytes)
        }

    def _create_state(self, item: RequestFaces[MorphRequest]) -> MorphState:
        request, faces = item.request, [face for (face,) in item.faces.values()]
        endpoints = self._resolve_endpoints(request)
        optimization = (
            self._projector.initialize_latents(faces, request.steps, "w+") if faces else None
        )
        return MorphState(request, endpoints, optimization)

    def _build_result(self, state: MorphState) -> Result:
        request, endpoints = state.request, dict(state.endpoints)
        if state.optimization:
            projected = self._projector.get_ws(state.optimization)
            for field, ws in zip(request.uploads, projected, strict=True):
                endpoints[field] = ResolvedLatent(ws, self._components.generator)
        frames = self._iterate_frames(endpoints["start"], endpoints["end"], request.frames)
        size = self._components.info.resolution
        animation = self._picture_encoder.encode_animation(
            frames, request.frames, size, request.format
        )
        return Result(images=[animation])

    def _iterate_frames(
        self, start: ResolvedLatent, end: ResolvedLatent, frame_count: int
    ) -> Iterator[Image.Image]:
        def synthesize(ws: Tensor, weights: Tensor) -> Tensor:
            images = start.generator.synthesis(ws)
            if end.generator is not start.generator:  # cross-fade, so that both ends are exact
                images = torch.lerp(images, end.generator.synthesis(ws), weights[..., None])
            return images_to_pixels(images)

        time = torch.linspace(0, 1, frame_count)[:, None, None]
        for weights in (time**2 * (3 - 2 * time)).split(FRAMES_PER_CHUNK):  # smoothstep easing
            ws = torch.lerp(start.ws, end.ws, weights)
            pixels = self._executor.run(
                "synthesise", synthesize, ws, weights, is_compute_intensive=True
            )
            yield from map(Image.fromarray, pixels.numpy())
