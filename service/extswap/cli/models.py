"""The `extswap models` subcommands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from extswap.cli.common import create_cli_app
from extswap.errors import InvalidParameter

app = create_cli_app("List, download and import models.")


@app.command("list")
def list_models() -> None:
    """List the built-in and published models."""
    from extswap.bundles.catalog import PUBLISHED_MODELS, STARTER_DIRECTORY, get_model_info
    from extswap.settings import load_settings

    models_directory = load_settings().models_dir.expanduser()
    published_directories = {name: models_directory / name for name in PUBLISHED_MODELS}
    for name, directory in {"starter": STARTER_DIRECTORY, **published_directories}.items():
        if directory.exists():
            info = get_model_info(directory)
            print(f"{name}\t{info.resolution} px\t{info.fingerprint}\t{info.licence}")
        else:
            print(f"{name}\tnot pulled\t-\t{PUBLISHED_MODELS[name].licence}")


@app.command("pull")
def download_model(
    name: Annotated[str, typer.Argument(help="A published model: ffhq-1024.")],
    mirror: Annotated[str | None, typer.Option(help="An alternative URL of the same file.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Skip the confirmation.")] = False,
) -> None:
    """Show a published model's licence, then download and convert it."""
    from extswap.bundles.catalog import PUBLISHED_MODELS
    from extswap.settings import load_settings

    if name not in PUBLISHED_MODELS:
        detail = f"The name must be one of {', '.join(PUBLISHED_MODELS)}, got {name!r}."
        raise InvalidParameter(detail, "NAME")
    model, directory = PUBLISHED_MODELS[name], load_settings().models_dir.expanduser() / name
    print(f"{name} is under the {model.licence}.\n{model.terms}", flush=True)
    if not directory.exists():
        if not yes and sys.stdin.isatty():
            typer.confirm("Download it?", abort=True)
        from extswap.bundles.importing import pull_model

        pull_model(name, directory, mirror)
    print(f"The model is in {directory}. Serve it with: extswap serve --model {name}")


@app.command("import")
def import_model(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A .pkl, .pt or .pth checkpoint.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", "-o", help="A new or existing bundle directory.")
    ],
    licence: Annotated[str | None, typer.Option(help="The licence, for the manifest.")] = None,
) -> None:
    """Convert a StyleGAN2, Face Transformer or ArcFace checkpoint without executing its code."""
    from extswap.bundles.importing import import_checkpoint

    network_name = import_checkpoint(file, output_directory, licence)
    print(
        f"Wrote the {network_name} network to {output_directory}. "
        f"Serve it with: extswap serve --model {output_directory.resolve()}"
    )
