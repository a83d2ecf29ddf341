"""Plot the loss curves of the starter's recipe. Give the run directories in chronological order.

python benchmarks/recipe_chart.py RUN... --chart docs/starter.png
"""

import argparse
from pathlib import Path

import numpy as np
from harness import create_chart, read_training_log

PANELS = {  # title -> (stage names, log key)
    "Identity encoder: 1 - cosine": (["identity"], "embedding"),
    "Generator: feature distance": (["generator"], "features"),
    "Swaps: 1 - cosine": (["swap", "grow", "finish", "polish"], "identity"),
    "Polish: feature distance": (["polish"], "features"),
    "Polish: ADA discriminator's loss": (["polish"], "judge"),
    "Curate: squared background clutter": (["curate"], "clutter"),
}


def plot_logs(axes, log_paths: list[Path], log_key: str) -> None:
    """Plot the logs consecutively on one time axis."""
    offset_minutes = 0.0
    for path in log_paths:
        rows = read_training_log(path)
        minutes = [offset_minutes + row["seconds"] / 60 for row in rows]
        axes.plot(minutes, [row[log_key] for row in rows], label=path.parent.name)
        offset_minutes = minutes[-1]
    if len(log_paths) > 1:
        axes.legend(frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directories", type=Path, nargs="+")
    parser.add_argument("--chart", type=Path, required=True)
    arguments = parser.parse_args()
    curves = []
    for title, (stages, log_key) in PANELS.items():
        paths = (run / stage / "log.jsonl" for run in arguments.run_directories for stage in stages)
        if log_paths := list(filter(Path.exists, paths)):
            curves.append((title, log_paths, log_key))
    with create_chart(arguments.chart, len(curves), height=2.8) as panels:
        for axes, (title, log_paths, log_key) in zip(np.atleast_1d(panels), curves, strict=True):
            plot_logs(axes, log_paths, log_key)
            axes.set(title=title, xlabel="Minutes", ylim=(0, None))


if __name__ == "__main__":
    main()
