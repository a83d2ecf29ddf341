"""Aggregation of measurements into the sections of figures.json."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from extswap_training.evaluation.distance import DistributionDistance

DECIMAL_PLACES = 4
SHEET_COLUMN_COUNT = 8

Figures = dict[str, Any]  # a JSON object


def round_figures(figures: Mapping[str, float]) -> Figures:
    return {name: round(value, DECIMAL_PLACES) for name, value in figures.items()}


def collect_fields(records: Sequence[Any]) -> dict[str, list[float]]:
    """The values of each field of the dataclass `records`, without NaNs and all-NaN fields."""
    rows = [asdict(record) for record in records]
    columns = {
        name: [float(row[name]) for row in rows if not math.isnan(row[name])]
        for name in (rows[0] if rows else ())
    }
    return {name: column for name, column in columns.items() if column}


def average_fields(records: Sequence[Any]) -> Figures:
    return round_figures({name: fmean(column) for name, column in collect_fields(records).items()})


def compute_distance_figures(
    distance: DistributionDistance, batches: Iterable[Tensor], device: torch.device
) -> Figures:
    """FID and KID of [N, 3, S, S] `batches`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # KID averages over random subsets
        return round_figures(distance(images.float().to(device) for images in batches))
