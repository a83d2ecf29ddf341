"""The face commands. They run in this process, or on a server with --url."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from extswap.cli.arguments import (
    ANIMATION_FORMATS,
    IMAGE_FORMATS,
    LATENT_FORMATS,
    omit_none,
    parse_seed_or_path,
    resolve_output_format,
    split_age_range,
)
from extswap.cli.common import DeviceOption, ModelOption
from extswap.errors import InvalidParameter
from extswap.schemas import defaults
from extswap.schemas.defaults import Gender, ImageFormat, LatentSpace, SwapOutput

if TYPE_CHECKING:
    from extswap.operations import Operations, ProgressCallback

FORMAT_HELP = "Image format, if --out is a directory."

UrlOption = Annotated[
    str | None, typer.Option(help="Run on this server, with the key in EXTSWAP_API_KEY.")
]
FaceIndexOption = Annotated[int, typer.Option(help="Face index by size: 0 is the largest.")]
StepsOption = Annotated[int, typer.Option(help="Projection steps. More are slower, more accurate.")]
TruncationOption = Annotated[
    float, typer.Option(help="Truncation psi. Lower has fewer artifacts, higher more variety.")
]

app = typer.Typer()


def _create_operations(model: str | None, device: str | None, url: str | None) -> "Operations":
    import extswap

    if url and (model or device):
        raise InvalidParameter("--url cannot be combined with --model or --device.", "--url")
    return extswap.Client(url) if url else extswap.ExtSwap(model, device)


@contextmanager
def _show_progress_bar() -> Iterator["ProgressCallback"]:
    from tqdm import tqdm

    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, bar_format=bar_format, delay=1, disable=None) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)


@app.command("swap")
def swap_faces(
    source: Annotated[Path, typer.Argument(help="The image that provides the identity.")],
    target: Annotated[Path, typer.Argument(help="The image to modify, or a directory of images.")],
    output_path: Annotated[
        Path, typer.Option("--out", "-o", help="A .jpg, .png or .webp file, or a directory.")
    ],
    source_face: FaceIndexOption = 0,
    target_face: Annotated[str, typer.Option(help="Face index by size, or all.")] = "0",
    strength: Annotated[
        float, typer.Option(help="From 0, the target's identity, to 1, the source's.")
    ] = defaults.STRENGTH,
    refine_steps: Annotated[
        int | None, typer.Option(help="Optimization steps that raise identity similarity.")
    ] = None,
    output: Annotated[
        SwapOutput, typer.Option(help="aligned is the generator's output, without blending.")
    ] = "photo",
    format: Annotated[ImageFormat | None, typer.Option(help=FORMAT_HELP)] = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    url: UrlOption = None,
) -> None:
    """Replace a face in TARGET with the identity of SOURCE."""
    options = omit_none(
        source_face=source_face,
        target_face=target_face,
        strength=strength,
        refine_steps=refine_steps,
        output=output,
    )
    if target.is_dir():
        from extswap.cli.directories import swap_directory

        operations = _create_operations(model, device, url)
        failure_count = swap_directory(
            operations, source, target, output_path, format=format, **options
        )
        if failure_count:
            sys.exit(f"Images that were not swapped: {failure_count}")
        return
    format = resolve_output_format(output_path, IMAGE_FORMATS, source, target)
    operations = _create_operations(model, device, url)
    with _show_progress_bar() as progress:
        picture = operations.swap(source, target, format=format, progress=progress, **options)
    picture.save(output_path)


@app.command("generate")
def generate_faces(
    output_path: Annotated[
        Path, typer.Option("--out", "-o", help="An image file, or a new directory.")
    ],
    seed: Annotated[int | None, typer.Option(help="The first seed. Default: random.")] = None,
    count: Annotated[int, typer.Option(help="Number of faces, with consecutive seeds.")] = 1,
    truncation: TruncationOption = defaults.TRUNCATION,
    gender: Annotated[Gender | None, typer.Option(help="Apparent gender.")] = None,
    age: Annotated[str | None, typer.Option(help="Apparent age range, such as 30-40.")] = None,
    latent: Annotated[
        list[str] | None, typer.Option(help="A latent file or a seed. Pass two for style mixing.")
    ] = None,
    crossover: Annotated[
        int, typer.Option(help="In style mixing, the number of layers from the first latent.")
    ] = defaults.CROSSOVER,
    format: Annotated[ImageFormat, typer.Option(help=FORMAT_HELP)] = "jpeg",
    model: ModelOption = None,
    device: DeviceOption = None,
    url: UrlOption = None,
) -> None:
    """Generate synthetic faces. An output directory also gets labels.csv."""
    options = omit_none(truncation=truncation, gender=gender, age=split_age_range(age))
    if output_path.suffix and not output_path.is_dir():
        if count != 1:
            detail = f"--count {count} requires an output directory, got the file {output_path}."
            raise InvalidParameter(detail, "--out")
        latents = [parse_seed_or_path(text) for text in latent] if latent else None
        options |= omit_none(latent=latents, crossover=crossover)
        format = resolve_output_format(output_path, IMAGE_FORMATS)
        picture = _create_operations(model, device, url).generate(seed, format=format, **options)
        picture.save(output_path)
        print(picture.model_dump_json(include={"seed", "age", "gender"}))
        return
    if latent:
        detail = f"--latent requires an output file, got the directory {output_path}."
        raise InvalidParameter(detail, "--out")
    if (output_path / "labels.csv").exists():
        detail = f"{output_path} already contains labels.csv, which would be overwritten."
        raise InvalidParameter(detail, "--out")
    from extswap.cli.directories import write_face_set

    operations = _create_operations(model, device, url)
    pictures = operations.generate_many(count, seed, format=format, **options)
    write_face_set(pictures, count, output_path)


@app.command("project")
def project_face(
    image: Path,
    output_path: Annotated[Path, typer.Option("--out", "-o", help="A .json file for the latent.")],
    reconstruction: Annotated[
        Path | None, typer.Option(help="An image file for the reconstructed face.")
    ] = None,
    face: FaceIndexOption = 0,
    steps: StepsOption = defaults.PROJECTION_STEPS,
    space: Annotated[
        LatentSpace, typer.Option(help="w has fewer artifacts, w+ is more accurate.")
    ] = "w+",
    model: ModelOption = None,
    device: DeviceOption = None,
    url: UrlOption = None,
) -> None:
    """Find the latent that reconstructs a face in IMAGE, and print the reconstruction error."""
    resolve_output_format(output_path, LATENT_FORMATS, image)
    format = reconstruction and resolve_output_format(
        reconstruction, IMAGE_FORMATS, image, flag="--reconstruction"
    )
    options = omit_none(face=face, steps=steps, space=space, format=format)
    operations = _create_operations(model, device, url)
    with _show_progress_bar() as progress:
        projection = operations.project(image, progress=progress, **options)
    projection.latent.save(output_path)
    if reconstruction:
        projection.reconstruction.save(reconstruction)
    print(projection.model_dump_json(include={"error"}))


@app.command("morph")
def morph_faces(
    start: Annotated[str, typer.Argument(help="First frame: an image, a latent file or a seed.")],
    end: Annotated[str, typer.Argument(help="Last frame: an image, a latent file or a seed.")],
    output_path: Annotated[Path, typer.Option("--out", "-o", help="A .webp or .mp4 file.")],
    frames: Annotated[
        int, typer.Option(help="Number of frames, at 25 per second.")
    ] = defaults.MORPH_FRAME_COUNT,
    steps: StepsOption = defaults.PROJECTION_STEPS,
    truncation: TruncationOption = defaults.TRUNCATION,
    model: ModelOption = None,
    device: DeviceOption = None,
    url: UrlOption = None,
) -> None:
    """Render an animation that interpolates from START to END."""
    endpoints = parse_seed_or_path(start), parse_seed_or_path(end)
    format = resolve_output_format(output_path, ANIMATION_FORMATS, *endpoints)
    options = omit_none(frames=frames, steps=steps, truncation=truncation, format=format)
    operations = _create_operations(model, device, url)
    with _show_progress_bar() as progress:
        operations.morph(*endpoints, progress=progress, **options).save(output_path)


@app.command("detect")
def detect_faces(
    image: Path, model: ModelOption = None, device: DeviceOption = None, url: UrlOption = None
) -> None:
    """Print the faces in IMAGE as JSON, largest first."""
    faces = _create_operations(model, device, url).detect(image)
    print(json.dumps({"faces": [face.model_dump() for face in faces]}))
