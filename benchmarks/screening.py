"""Count the faces that screening refuses in labeled datasets, by age group.

python benchmarks/screening.py DATASET.zip [DATASET.zip ...]
"""

import argparse
from pathlib import Path

import numpy as np

from extswap import ExtSwap
from extswap.images.decode import decode_image
from extswap.images.screening import INPUT_SIZE
from extswap_training.data.labels import read_dataset_index

ADULT_AGE_YEARS = 18
MINOR_AGE_RANGES = [(0, 10), (10, 13), (13, ADULT_AGE_YEARS)]


def score_dataset(library: ExtSwap, path: Path) -> np.ndarray:
    """Return [N, 3]: labeled age, predicted age and explicit score of each image with a face."""
    index, rows = read_dataset_index(path), []
    for file, (labeled_age, _) in zip(index.files, index.age_gender.tolist(), strict=True):
        data = file.read_bytes()
        image = decode_image(data, file.name, library.settings.image_limits)
        score = library.runner.screen.compute_explicit_score(image.downscale(INPUT_SIZE))
        rows += [(labeled_age, face.age, score) for face in library.detect(data)[:1]]
    return np.array(rows)


def report_refusals(library: ExtSwap, path: Path) -> None:
    labeled_ages, predicted_ages, scores = score_dataset(library, path).T
    is_underage = predicted_ages < library.settings.min_age_years
    is_explicit = scores >= library.settings.explicit_threshold
    print(f"{path.name}: {len(scores)} faces")
    print(f"  highest explicit scores: {np.sort(scores)[::-1][:6].round(2)}")
    for min_age, max_age in [*MINOR_AGE_RANGES, (ADULT_AGE_YEARS, np.inf)]:
        in_range = (labeled_ages >= min_age) & (labeled_ages < max_age)
        print(
            f"  labeled {min_age} to {max_age}: {in_range.sum()}; refused as underage: "
            f"{is_underage[in_range].sum()}; as explicit: {is_explicit[in_range].sum()}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    paths, library = parser.parse_args().datasets, ExtSwap()
    for path in paths:
        report_refusals(library, path)


if __name__ == "__main__":
    main()
