"""Aggregation of figures."""

import math
from dataclasses import dataclass

import torch

from extswap_training.evaluation.figures import average_fields, compute_distance_figures


@dataclass
class Scores:
    partly_missing: float
    missing: float


def test_average_skips_nan_values_and_all_nan_fields():
    records = [Scores(value, math.nan) for value in (1, math.nan, 2)]
    assert average_fields(records) == {"partly_missing": 1.5}


def test_distance_figures_do_not_depend_on_global_seed():
    def sample_distance(batches):
        return {"KID": torch.rand(()).item()}

    figures = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        figures.append(compute_distance_figures(sample_distance, [], torch.device("cpu")))
    assert figures[0] == figures[1]
