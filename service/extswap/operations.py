"""The Python interface that `ExtSwap` and `Client` share. It does not import torch."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast

from extswap.errors import BadRequest, validate_input
from extswap.schemas import defaults
from extswap.schemas.defaults import AnimationFormat, Gender, ImageFormat, LatentSpace, SwapOutput
from extswap.schemas.latents import Latent
from extswap.schemas.requests import (
    DetectRequest,
    GenerateRequest,
    MorphRequest,
    ProjectRequest,
    Request,
    SwapRequest,
)
from extswap.schemas.results import Face, Picture, Projection, Result

File = bytes | str | os.PathLike[str]
FaceInput = File | int | Latent  # a photo or a latent's file, a seed, or a latent
ProgressCallback = Callable[[float], object]  # receives the completed fraction, from 0 to 1


class Operations(ABC):
    """Files are paths or bytes. Failures raise `ExtswapError`, which has `code` and `field`."""

    max_file_bytes: int | None = None

    @abstractmethod
    def _iterate_results(
        self, request: Request, progress: ProgressCallback | None
    ) -> Iterator[Result]:
        """Run `request`. A set of faces may yield several results; any other request yields one."""

    def _read_if_path(self, value: Any, field: str) -> Any:
        if not isinstance(value, str | os.PathLike):
            return value
        try:
            with Path(value).open("rb") as file:
                # One byte past the limit is enough for the size check to reject the file.
                return file.read(self.max_file_bytes and self.max_file_bytes + 1)
        except OSError as error:
            raise BadRequest(f"Cannot read {value}: {error.strerror}.", field) from None

    def _run_request(
        self, request_class: type[Request], progress: ProgressCallback | None = None, **fields: Any
    ) -> Result:
        request = validate_input(request_class.model_validate, fields)
        (result,) = self._iterate_results(cast(Request, request), progress)
        return result

    def swap(
        self,
        source: File,
        target: File,
        *,
        source_face: int = 0,
        target_face: int | Literal["all"] = 0,
        strength: float = defaults.STRENGTH,
        refine_steps: int | None = None,
        output: SwapOutput = "photo",
        format: ImageFormat | None = None,
        progress: ProgressCallback | None = None,
    ) -> Picture:
        """Return the `target` photo with the identity of the face in `source`."""
        return self._run_request(
            SwapRequest,
            progress,
            source=self._read_if_path(source, "source"),
            target=self._read_if_path(target, "target"),
            source_face=source_face,
            target_face=target_face,
            strength=strength,
            refine_steps=refine_steps,
            output=output,
            format=format,
        ).images[0]

    def generate(
        self,
        seed: int | None = None,
        *,
        truncation: float = defaults.TRUNCATION,
        gender: Gender | None = None,
        age: tuple[float, float] | None = None,
        latent: FaceInput | Sequence[FaceInput] | None = None,
        crossover: int = defaults.CROSSOVER,
        format: ImageFormat = "jpeg",
    ) -> Picture:
        """Generate the face of a seed, of a latent, or of a style mix of two."""
        if latent is not None:
            latents = latent if isinstance(latent, list | tuple) else [latent]
            latent = [self._read_if_path(item, "latent") for item in latents]
        return self._run_request(
            GenerateRequest,
            seed=seed,
            truncation=truncation,
            gender=gender,
            age=age,
            latent=latent,
            crossover=crossover,
            format=format,
        ).images[0]

    def generate_many(
        self,
        count: int,
        seed: int | None = None,
        *,
        truncation: float = defaults.TRUNCATION,
        gender: Gender | None = None,
        age: tuple[float, float] | None = None,
        format: ImageFormat = "jpeg",
    ) -> Iterator[Picture]:
        """Lazily generate the faces of `count` consecutive seeds."""
        fields = {"truncation": truncation, "gender": gender, "age": age, "format": format}
        fields |= {"seed": seed, "count": count}
        results = self._iterate_results(
            validate_input(GenerateRequest.model_validate, fields), None
        )
        return (picture for result in results for picture in result.images)

    def project(
        self,
        image: File,
        *,
        face: int = 0,
        steps: int = defaults.PROJECTION_STEPS,
        space: LatentSpace = "w+",
        format: ImageFormat = "jpeg",
        progress: ProgressCallback | None = None,
    ) -> Projection:
        """Find the latent that reconstructs a face in `image`."""
        image = self._read_if_path(image, "image")
        options = {"face": face, "steps": steps, "space": space, "format": format}
        result = self._run_request(ProjectRequest, progress, image=image, **options)
        assert result.projection
        return result.projection

    def morph(
        self,
        start: FaceInput,
        end: FaceInput,
        *,
        frames: int = defaults.MORPH_FRAME_COUNT,
        steps: int = defaults.PROJECTION_STEPS,
        truncation: float = defaults.TRUNCATION,
        format: AnimationFormat = "webp",
        progress: ProgressCallback | None = None,
    ) -> Picture:
        """Animate the interpolation between two photos, seeds, latents or latent files."""
        start, end = self._read_if_path(start, "start"), self._read_if_path(end, "end")
        options = {"frames": frames, "steps": steps, "truncation": truncation, "format": format}
        return self._run_request(MorphRequest, progress, start=start, end=end, **options).images[0]

    def detect(self, image: File) -> list[Face]:
        """List the faces in `image`, largest first."""
        return self._run_request(DetectRequest, image=self._read_if_path(image, "image")).faces
