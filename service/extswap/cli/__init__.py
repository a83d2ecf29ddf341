"""The `extswap` command. Subcommands import their dependencies lazily, to keep `--help` fast."""

from typing import Annotated

import typer

from extswap.cli import faces, models
from extswap.cli.common import ModelOption, create_cli_app, run_command

DevicesOption = Annotated[
    str | None, typer.Option(help="Comma-separated, such as cuda:0,cuda:1. Default: every GPU.")
]
WorkersOption = Annotated[
    int | None, typer.Option(help="Number of worker processes. Default: one per device.")
]

app = create_cli_app("Swap, generate, project and morph faces. Settings are EXTSWAP_* variables.")
app.add_typer(faces.app)
app.add_typer(models.app, name="models")


@app.command("serve")
def start_server(
    host: Annotated[str | None, typer.Option(help="Address to bind. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Port to bind. Default: 8000.")] = None,
    model: ModelOption = None,
    devices: DevicesOption = None,
    workers: WorkersOption = None,
) -> None:
    """Run the HTTP service and its workers."""
    from extswap.api.server import run_server
    from extswap.settings import load_settings

    run_server(load_settings(host=host, port=port, model=model, devices=devices, workers=workers))


@app.command("worker")
def start_workers(
    model: ModelOption = None, devices: DevicesOption = None, workers: WorkersOption = None
) -> None:
    """Run workers without the API, for the queue at EXTSWAP_REDIS_URL."""
    from extswap.settings import load_settings
    from extswap.workers.backend import run_standalone_workers

    run_standalone_workers(load_settings(model=model, devices=devices, workers=workers))


def main() -> None:
    run_command(app)
