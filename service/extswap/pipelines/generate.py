"""`/generate`: synthesizes faces from seeds, latents and style mixes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from extswap.bundles.components import ModelComponents
from extswap.errors import InvalidParameter
from extswap.networks.generator import Generator
from extswap.pipelines.base import Pipeline
from extswap.pipelines.latents import LatentResolver
from extswap.pipelines.outputs import PictureEncoder
from extswap.pipelines.portraits import PortraitRenderer, Portraits
from extswap.pipelines.steering import AttributeSteering, AttributeTarget
from extswap.runtime.batch import RequestBatch
from extswap.runtime.rows import map_concatenated
from extswap.schemas.requests import GenerateRequest
from extswap.schemas.results import Result


@dataclass(frozen=True)
class GenerateState:
    request: GenerateRequest
    ws: Tensor  # [count, num_ws, w_dim]
    archived_generator: Generator | None = None  # for a latent of an earlier release


class GenerateOutput(NamedTuple):
    request: GenerateRequest
    portraits: Portraits


class GeneratePipeline(Pipeline[GenerateRequest, GenerateState, GenerateOutput]):
    def __init__(
        self,
        components: ModelComponents,
        resolver: LatentResolver,
        renderer: PortraitRenderer,
        steering: AttributeSteering,
        picture_encoder: PictureEncoder,
    ):
        self._components = components
        self._resolver = resolver
        self._renderer = renderer
        self._steering = steering
        self._picture_encoder = picture_encoder

    def preprocess(self, requests: RequestBatch[GenerateRequest]) -> RequestBatch[GenerateState]:
        from_seeds, from_latents = requests.partition(lambda request: request.latent is None)
        return from_seeds.map_batched(self._map_seeds) | from_latents.map(self._mix_latents)

    def step(self, states: list[GenerateState]) -> list[GenerateOutput]:
        current = iter(self._render_steered([s for s in states if not s.archived_generator]))
        outputs = []
        for state in states:
            generator = state.archived_generator
            portraits = self._renderer.render(state.ws, generator) if generator else next(current)
            outputs.append(GenerateOutput(state.request, portraits))
        return outputs

    def postprocess(self, outputs: RequestBatch[GenerateOutput]) -> RequestBatch[Result]:
        return outputs.map_concurrently(self._build_result)

    def _map_seeds(self, requests: list[GenerateRequest]) -> list[GenerateState]:
        seeds = [seed for request in requests for seed in request.seeds]
        truncations = [request.truncation for request in requests for _ in request.seeds]
        ws = self._resolver.map_seeds(seeds, truncations)
        return list(map(GenerateState, requests, ws.split([request.count for request in requests])))

    def _mix_latents(self, request: GenerateRequest) -> GenerateState:
        """Layers below `crossover` come from the first latent, and the rest from the last."""
        assert request.latent is not None
        faces = request.latent if isinstance(request.latent, list) else [request.latent]
        latents = [self._resolver.resolve(face, request.truncation, "latent") for face in faces]
        crossover, num_ws = request.crossover, len(latents[0].ws)
        if len(latents) == 2 and crossover >= num_ws:
            detail = f"crossover must be less than num_ws ({num_ws}), got {crossover}."
            raise InvalidParameter(detail, "crossover")
        ws = torch.cat([latents[0].ws[:crossover], latents[-1].ws[crossover:]])
        archived = (x.generator for x in latents if x.generator is not self._components.generator)
        return GenerateState(request, ws[None], next(archived, None))

    def _render_steered(self, states: list[GenerateState]) -> list[Portraits]:
        requests = [state.request for state in states]
        targets = [AttributeTarget(seed, r.age, r.gender) for r in requests for seed in r.seeds]
        return map_concatenated(
            lambda ws: self._steering.render(ws, targets), [s.ws for s in states]
        )

    def _build_result(self, output: GenerateOutput) -> Result:
        request, portraits = output
        seeds = request.seeds if request.latent is None else [None]
        return Result(
            images=[
                self._picture_encoder.encode_portrait(portraits, index, request.format, seed)
                for index, seed in enumerate(seeds)
            ]
        )
