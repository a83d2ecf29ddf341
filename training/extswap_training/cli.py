"""The `extswap-train` command. Imports are local, so that `--help` does not load torch."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from extswap.cli.common import DeviceOption, ModelOption, create_cli_app, run_command
from extswap.errors import InvalidParameter

if TYPE_CHECKING:
    import torch

app = create_cli_app("Train and evaluate extswap bundles. Run a command again to resume it.")

DEFAULT_FEATURE_MODEL = "resnet18.a1_in1k"
Data = Annotated[
    list[Path], typer.Argument(exists=True, help="Directories or zips of aligned faces.")
]
RunDirectory = Annotated[
    Path, typer.Option("--out", "-o", help="A directory for the bundle, checkpoint and logs.")
]
Teacher = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="EdgeFace-XS weights, as safetensors."),
]
Kimg = Annotated[float | None, typer.Option(min=1e-6, help="Stop after this many thousand images.")]
Minutes = Annotated[float | None, typer.Option(min=1e-9, help="Stop after this training time.")]
BatchSize = Annotated[
    int | None, typer.Option("--batch", min=1, help="Over all GPUs. By default the preset's.")
]
Features = Annotated[str, typer.Option(help="The timm model for FID and KID.")]
Seed = Annotated[int, typer.Option(min=0)]


def parse_stage_minutes(values: list[str], defaults: Mapping[str, float]) -> dict[str, float]:
    """Minutes by stage, from `NAME` or `NAME=MINUTES`. No values selects every stage."""
    minutes = {}
    for value in values:
        name, _, number = value.partition("=")
        try:
            minutes[name] = float(number or defaults[name])
        except (KeyError, ValueError):
            minutes[name] = math.nan
        if name not in defaults or not 0 < minutes[name] < math.inf:
            raise InvalidParameter(
                f"Must be NAME or NAME=MINUTES, with MINUTES above 0 and NAME one of "
                f"{', '.join(defaults)}, got {value!r}.",
                "--stage",
            )
    return minutes or dict(defaults)


def _parse_augment_probability(value: str) -> float | None:
    """None selects adaptive augmentation."""
    if value in ("ada", "off"):
        return None if value == "ada" else 0.0
    if not (value.replace(".", "", 1).isdecimal() and float(value) <= 1):
        message = f"Must be ada, off, or a probability from 0 to 1, got {value!r}."
        raise InvalidParameter(message, "--augment")
    return float(value)


def _find_model(model: str) -> Path:
    from extswap.bundles.catalog import find_bundle
    from extswap.settings import load_settings

    return find_bundle(model, load_settings().models_dir)


@contextmanager
def _start_training_process(device_name: str | None, seed: int = 0) -> Iterator["torch.device"]:
    """Make all process-wide settings, and yield this rank's device. All ranks share `seed`."""
    import torch

    from extswap.runtime.allocator import set_malloc_thresholds
    from extswap_training.engine.distributed import join_process_group

    with join_process_group(device_name) as device:
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        else:
            set_malloc_thresholds(mmap_threshold_mb=1024, trim_threshold_mb=2000)
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)
        yield device


@app.command("dataset")
def build_dataset(
    photos: Annotated[Path, typer.Argument(exists=True, help="A directory or zip of photos.")],
    output_directory: Annotated[Path, typer.Option("--out", "-o", help="A new directory.")],
    resolution: Annotated[int, typer.Option(min=32, max=1024)] = 256,
    all_faces: Annotated[bool, typer.Option(help="Not only each photo's largest.")] = False,
    device: DeviceOption = None,
) -> None:
    """Align and label the faces in photos."""
    from extswap.library import ExtSwap
    from extswap_training.data.preparation import PhotoAligner, prepare_dataset

    library = ExtSwap(device=device)
    aligner = PhotoAligner(
        library.runner.analyzer,
        library.runner.executor.threads,
        library.settings.image_limits,
        selector="all" if all_faces else 0,
        max_faces=library.settings.max_faces,
    )
    face_count, skipped_count = prepare_dataset(aligner, photos, output_directory, resolution)
    print(
        f"Wrote {face_count} faces to {output_directory}. "
        f"Skipped {skipped_count} files, which skipped.csv lists."
    )


@app.command("gan")
def train_gan(
    data: Data,
    output_directory: RunDirectory,
    resolution: Annotated[
        int | None, typer.Option(min=8, max=1024, help="By default 256, or that of --from.")
    ] = None,
    kimg: Kimg = 25_000,
    minutes: Minutes = None,
    preset: Literal["auto", "paper256"] = "auto",
    start_model: Annotated[
        str | None, typer.Option("--from", help="A model whose generator is fine-tuned.")
    ] = None,
    augment: Annotated[str, typer.Option(help="ada, off, or a fixed probability.")] = "ada",
    ada_kimg: Annotated[
        float | None,
        typer.Option(min=1e-3, help="The kimg in which p can reach 1: 500, or 100 with --from."),
    ] = None,
    mirror: Annotated[bool, typer.Option(help="Double the set with mirror images.")] = True,
    batch_size: BatchSize = None,
    gamma: Annotated[float | None, typer.Option(min=0, help="The weight of R1.")] = None,
    width: Annotated[
        int | None, typer.Option(min=16, help="The channel limit and size of W. By default 512.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(exists=True, help="Faces to log FID and KID against.")
    ] = None,
    features: Features = DEFAULT_FEATURE_MODEL,
    seed: Seed = 0,
    device: DeviceOption = None,
) -> None:
    """Train a StyleGAN2 generator with adaptive augmentation."""
    from extswap.settings import load_settings
    from extswap_training.engine.checkpoint import check_output_directory
    from extswap_training.engine.loop import Budget, run_training
    from extswap_training.trainers.gan.launch import GanOptions, create_gan_trainer

    check_output_directory(output_directory)
    options = GanOptions(
        augment_probability=_parse_augment_probability(augment),
        data_paths=data,
        start_directory=_find_model(start_model) if start_model else None,
        reference_path=reference,
        feature_model=features,
        preset=preset,
        resolution=resolution,
        batch_size=batch_size,
        width=width,
        r1_gamma=gamma,
        mirror=mirror,
        ada_kimg=ada_kimg,
        seed=seed,
    )
    with _start_training_process(device, seed) as rank_device:
        trainer = create_gan_trainer(options, rank_device, load_settings().image_limits)
        run_training(trainer, output_directory, Budget(minutes, kimg), seed=seed)


@app.command("swap")
def train_mapper(
    output_directory: RunDirectory,
    model: Annotated[str, typer.Option(help="The model whose generator gets a new mapper.")],
    preset: Literal["paper", "fast"] = "fast",
    teacher: Teacher = None,
    kimg: Kimg = None,
    minutes: Minutes = None,
    batch_size: BatchSize = None,
    samples: Annotated[
        int | None, typer.Option(min=10, help="Generated faces. By default the preset's count.")
    ] = None,
    same_face_fraction: Annotated[
        float,
        typer.Option(
            "--same-share",
            min=0,
            max=1,
            help="The paper preset's fraction of source = target steps.",
        ),
    ] = 2 / 3,
    seed: Seed = 0,
    device: DeviceOption = None,
) -> None:
    """Train ExtSwap's attribute encoder and mapper on a frozen generator's own faces."""
    from extswap.bundles.components import ModelComponents
    from extswap_training.engine.checkpoint import check_output_directory
    from extswap_training.engine.distributed import get_local_batch_size
    from extswap_training.engine.loop import Budget, run_training
    from extswap_training.trainers.common.frozen import FrozenNetworks
    from extswap_training.trainers.fast_mapper import FastMapperConfig, FastMapperTrainer
    from extswap_training.trainers.paper_mapper import PaperMapperConfig, PaperMapperTrainer

    check_output_directory(output_directory)
    presets: dict[str, tuple[Any, Any]] = {
        "fast": (FastMapperTrainer, FastMapperConfig()),
        "paper": (PaperMapperTrainer, PaperMapperConfig(same_face_fraction=same_face_fraction)),
    }
    trainer_class, config = presets[preset]
    budget = Budget(minutes, kimg or (None if minutes else config.default_kimg))
    with _start_training_process(device, seed) as rank_device:
        frozen = FrozenNetworks(ModelComponents(_find_model(model), rank_device), teacher)
        frozen.check_resumable(output_directory)
        config = replace(
            config,
            batch_size=get_local_batch_size(batch_size) if batch_size else config.batch_size,
            sample_count=samples or config.sample_count,
        )
        run_training(trainer_class(frozen, config), output_directory, budget, seed=seed)


@app.command("starter")
def train_starter(
    data: Data,
    teacher: Teacher,
    run_directory: Annotated[
        Path, typer.Option("--run", help="The directory for checkpoints, logs and contact sheets.")
    ],
    output_directory: Annotated[
        Path | None, typer.Option("--out", "-o", help="Where to write the bundle at the end.")
    ] = None,
    stage: Annotated[
        list[str] | None, typer.Option(help="NAME or NAME=MINUTES. Repeatable. By default all.")
    ] = None,
    start_model: Annotated[
        str | None, typer.Option("--from", help="A model whose networks are trained further.")
    ] = None,
    licence: Annotated[str, typer.Option(help="For the manifest.")] = "CC-BY-NC-SA-4.0",
    device: DeviceOption = None,
) -> None:
    """Run the starter's recipe: every network, from faces and a teacher."""
    from extswap.bundles.store import Bundle
    from extswap.settings import load_settings
    from extswap_training.engine.distributed import is_main_rank
    from extswap_training.recipe import STAGES, run_stages, write_bundle
    from extswap_training.trainers.common.context import Run

    assert teacher
    minutes = parse_stage_minutes(stage or [], {x.name: x.default_minutes for x in STAGES})
    bundle = Bundle(_find_model(start_model)) if start_model else None
    limits = load_settings().image_limits
    with _start_training_process(device) as rank_device:
        run = Run(
            run_directory, data, teacher, rank_device, start_bundle=bundle, image_limits=limits
        )
        run_stages(run, minutes)
        if output_directory and is_main_rank():
            path = output_directory.resolve()
            write_bundle(run, path, path.name, licence)
            print(f"Wrote {output_directory}. Serve it with: extswap serve --model {path}")


@app.command("evaluate")
def evaluate_model(
    data: Annotated[Path, typer.Argument(exists=True, help="A directory or zip of aligned faces.")],
    output_directory: Annotated[
        Path, typer.Option("--out", "-o", help="A directory for figures and sheets.")
    ],
    teacher: Teacher = None,
    pairs: Annotated[
        int | None, typer.Option(min=1, help="Swaps. By default half the faces, up to 300.")
    ] = None,
    refine_steps: Annotated[int | None, typer.Option(min=0, help="As in a swap.")] = None,
    generated: Annotated[int, typer.Option(min=0, help="Faces to generate and score.")] = 1000,
    reference: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="What generated faces are compared with. By default DATA."),
    ] = None,
    features: Features = DEFAULT_FEATURE_MODEL,
    model: ModelOption = None,
    device: DeviceOption = None,
) -> None:
    """Measure a bundle through the whole pipeline."""
    from extswap.library import ExtSwap
    from extswap_training.evaluation.features import FeatureExtractor
    from extswap_training.evaluation.report import Report

    library = ExtSwap(model, device)
    extractor = FeatureExtractor(
        library.runner.components, library.runner.analyzer, library.settings.image_limits, teacher
    )
    report = Report(library, extractor, features, output_directory)
    report.add_swaps(data, pairs, refine_steps)
    report.write_figures()  # the swap figures are kept even if generation fails
    if generated:
        report.add_generated(generated, reference or [data])
    print(report.write_figures())


def main() -> None:
    run_command(app)
