"""Builds the pipelines from the settings, and runs requests through them."""

import io
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from PIL import Image

from extswap.bundles.catalog import find_bundle
from extswap.bundles.components import ModelComponents
from extswap.errors import ExtswapError
from extswap.faces.analysis import FaceAnalyzer
from extswap.faces.geometry import CROP_SIZE
from extswap.images.screening import ContentScreen
from extswap.pipelines.base import Pipeline
from extswap.pipelines.compositors import AlphaCompositor, FusionCompositor
from extswap.pipelines.detect import DetectPipeline
from extswap.pipelines.generate import GeneratePipeline
from extswap.pipelines.inputs import FaceLoader
from extswap.pipelines.latent_encoder import LatentEncoder
from extswap.pipelines.latents import LatentResolver
from extswap.pipelines.morph import MorphPipeline
from extswap.pipelines.optimizer import LatentOptimizer
from extswap.pipelines.outputs import PictureEncoder
from extswap.pipelines.portraits import PortraitRenderer
from extswap.pipelines.project import ProjectPipeline
from extswap.pipelines.projector import Projector
from extswap.pipelines.steering import AttributeSteering
from extswap.pipelines.swap import SwapPipeline
from extswap.pipelines.swapper import FaceSwapper
from extswap.runtime.batch import RequestBatch
from extswap.runtime.devices import resolve_device
from extswap.runtime.executor import DeviceExecutor
from extswap.runtime.stages import StageObserver, observe_stages
from extswap.schemas.requests import GenerateRequest, Request, SwapRequest
from extswap.schemas.slices import RequestSlice, SliceResult
from extswap.settings import Settings

Outcome = SliceResult | ExtswapError


class PipelineRunner:
    """One model on one device, for workers and the library alike. It is thread-safe.

    Models load on first use, so that a single command loads only those that it needs.
    """

    def __init__(
        self, settings: Settings, device: str | None = None, core_count: int | None = None
    ):
        torch_device = resolve_device(device)
        directory = find_bundle(settings.model, settings.models_dir)
        self.components = ModelComponents(directory, torch_device, fold_norms=True)
        self.executor = DeviceExecutor(
            torch_device, self.components.info.resolution, settings.max_batch_size, core_count
        )
        self.analyzer = FaceAnalyzer(
            self.components, self.executor, settings.detector_model, settings.landmarks == "fan"
        )
        self.screen = ContentScreen(
            settings.explicit_threshold, settings.min_age_years, self.executor.core_count
        )
        self._pipelines = self._build_pipelines(settings)

    def _build_pipelines(self, settings: Settings) -> dict[str, Pipeline[Any, Any, Any]]:
        components, executor, analyzer = self.components, self.executor, self.analyzer
        loader = FaceLoader(analyzer, self.screen, settings.image_limits, settings.max_faces)
        picture_encoder = PictureEncoder(
            settings.c2pa_certificate, settings.c2pa_key, settings.c2pa_algorithm
        )
        resolver = LatentResolver(components, executor)
        renderer = PortraitRenderer(components, executor)
        optimizer = LatentOptimizer(components, executor)
        latent_encoder = LatentEncoder(components, executor)
        compositor = FusionCompositor(components) if components.has_fusion else AlphaCompositor()
        swapper = FaceSwapper(components, executor, latent_encoder, optimizer, compositor)
        projector = Projector(components, executor, analyzer, latent_encoder, optimizer, renderer)
        steering = AttributeSteering(components, executor, resolver, renderer)
        return {
            "swap": SwapPipeline(loader, analyzer, swapper, picture_encoder),
            "generate": GeneratePipeline(components, resolver, renderer, steering, picture_encoder),
            "project": ProjectPipeline(loader, projector, resolver, picture_encoder),
            "morph": MorphPipeline(
                components, executor, loader, projector, resolver, picture_encoder
            ),
            "detect": DetectPipeline(loader, analyzer),
        }

    def run(
        self, slices: Sequence[RequestSlice[Any]], observer: StageObserver | None = None
    ) -> list[Outcome]:
        """Run slices of one operation as a batch, and return each one's result or error."""
        pipeline, threads = self._pipelines[slices[0].request.operation], self.executor.threads
        with observe_stages(observer), threads.track_batch():
            return pipeline.run(RequestBatch(enumerate(slices), threads)).outcomes

    def run_request(self, request: Request) -> Iterator[tuple[float, SliceResult]]:
        """Run all slices of `request`, yielding the completed fraction and the result of each."""
        request, resume_state = request.resolve_defaults(self.components.info), b""
        for index in range(request.slice_count):
            (outcome,) = self.run([RequestSlice(request.get_slice(index), resume_state)])
            if isinstance(outcome, ExtswapError):
                raise outcome
            resume_state = outcome.resume_state
            yield (index + 1) / request.slice_count, outcome

    def warm_up(self) -> None:
        """Load and run every model, so that failures surface now and no request pays for it."""
        self.components.load_all()
        self.analyzer.load_models()
        self.screen.load_model()
        ((_, generated),) = self.run_request(GenerateRequest(seed=0, truncation=0))
        image, file = Image.open(io.BytesIO(generated.result.images[0].data)), io.BytesIO()
        image.resize((CROP_SIZE, CROP_SIZE)).save(file, "jpeg")
        photo = file.getvalue()
        (outcome,) = self.run(
            [RequestSlice(SwapRequest(source=photo, target=photo, refine_steps=1))]
        )
        # A refusal is harmless: a model's mean face may be too coarse to detect.
        if isinstance(outcome, ExtswapError) and outcome.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise outcome
