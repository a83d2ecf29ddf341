"""Plot the logs of `gan` runs. Each run's directory is named after its `--augment` value.

python benchmarks/ada_chart.py off ada docs/ada.png
"""

import argparse
from pathlib import Path

from harness import create_chart, read_training_log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directories", type=Path, nargs="+")
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    with create_chart(arguments.output_path, panel_count=4) as panels:
        for run_directory in arguments.run_directories:
            rows = read_training_log(run_directory / "log.jsonl")
            kimg = [row["images"] / 1000 for row in rows]
            fid_key = next(key for key in rows[0] if "FID" in key)
            series = {
                fid_key: [row[fid_key] for row in rows],
                "Mean sign of D on training faces": [row["real_sign"] for row in rows],
                "D on training minus held-out faces": [
                    row["real_score"] - row["reference_score"] for row in rows
                ],
                "Augmentation probability": [row["p"] for row in rows],
            }
            for axes, (title, values) in zip(panels, series.items(), strict=True):
                axes.plot(kimg, values, label=f"--augment {run_directory.name}")
                axes.set(title=title, xlabel="Thousands of images")
        panels[0].legend(frameon=False)


if __name__ == "__main__":
    main()
