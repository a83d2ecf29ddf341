"""`/project`: finds the latent of a face in a photo."""

from dataclasses import dataclass, replace

from extswap.pipelines.base import ResumablePipeline
from extswap.pipelines.inputs import FaceLoader, FaceQuery, RequestFaces
from extswap.pipelines.latents import LatentResolver
from extswap.pipelines.optimizer import load_optimization_state
from extswap.pipelines.outputs import PictureEncoder
from extswap.pipelines.projector import ProjectionOptimization, ProjectionTargets, Projector
from extswap.runtime.batch import RequestBatch
from extswap.schemas.requests import ProjectRequest
from extswap.schemas.results import Projection, Result


@dataclass(frozen=True)
class ProjectState:
    request: ProjectRequest
    optimization: ProjectionOptimization  # one row


class ProjectPipeline(ResumablePipeline[ProjectRequest, ProjectState]):
    def __init__(
        self,
        loader: FaceLoader,
        projector: Projector,
        resolver: LatentResolver,
        picture_encoder: PictureEncoder,
    ):
        self._loader = loader
        self._projector = projector
        self._resolver = resolver
        self._picture_encoder = picture_encoder

    def preprocess(self, requests: RequestBatch[ProjectRequest]) -> RequestBatch[ProjectState]:
        faces = self._loader.load_faces(
            requests, lambda request: [FaceQuery("image", request.face)]
        )
        return faces.map_concurrently(self._create_state)

    def resume(self, request: ProjectRequest, resume_state: bytes) -> ProjectState:
        return ProjectState(request, load_optimization_state(resume_state, ProjectionTargets))

    def step(self, states: list[ProjectState]) -> list[ProjectState]:
        refined = self._projector.refine_latents([state.optimization for state in states])
        return [replace(s, optimization=r) for s, r in zip(states, refined, strict=True)]

    def postprocess(self, outputs: RequestBatch[ProjectState]) -> RequestBatch[Result]:
        return outputs.map_concurrently(self._build_result)

    def _create_state(self, item: RequestFaces[ProjectRequest]) -> ProjectState:
        request, faces = item
        optimization = self._projector.initialize_latents(
            faces["image"], request.steps, request.space
        )
        return ProjectState(request, optimization)

    def _build_result(self, state: ProjectState) -> Result:
        (ws,) = self._projector.get_ws(state.optimization)
        portraits, error = self._projector.reconstruct_faces(state.optimization)
        projection = Projection(
            latent=self._resolver.export_latent(ws if state.request.space == "w+" else ws[:1]),
            reconstruction=self._picture_encoder.encode_portrait(
                portraits, 0, state.request.format
            ),
            error=round(error.item(), 5),
        )
        return Result(projection=projection)
