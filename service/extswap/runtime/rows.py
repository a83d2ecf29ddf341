"""Splitting and joining *rows*: a tensor, or nested tuples of tensors, with a common first axis."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

Rows = TypeVar("Rows", bound=Tensor | tuple)


def map_tensors(function: Callable[..., Tensor], first: Rows, *others: Rows) -> Rows:
    """Apply `function` to the corresponding tensors of equal structures. Named tuples stay so."""
    result: Any
    if isinstance(first, Tensor):
        result = function(first, *others)
    else:
        fields = [map_tensors(function, *items) for items in zip(first, *others, strict=True)]
        result = tuple(fields) if type(first) is tuple else type(first)(*fields)
    return result


def count_rows(rows: Tensor | tuple) -> int:
    return len(rows) if isinstance(rows, Tensor) else count_rows(rows[0])


def select_rows(rows: Rows, index: slice | Tensor | list[int]) -> Rows:
    return map_tensors(lambda tensor: tensor[index], rows)


def split_rows(rows: Rows, row_counts: int | Sequence[int]) -> list[Rows]:
    """Split as `torch.split` does: into parts of the given counts, or of at most one count."""
    if isinstance(row_counts, int):
        row_counts = [row_counts] * -(-count_rows(rows) // row_counts)
    return [select_rows(rows, slice(*bounds)) for bounds in pairwise([0, *accumulate(row_counts)])]


def concat_rows(parts: Sequence[Rows]) -> Rows:
    return map_tensors(lambda *tensors: torch.cat(tensors), *parts)


def map_concatenated(function: Callable[[Any], Rows], parts: Sequence[Any]) -> list[Rows]:
    """Call a row-wise `function` once on all `parts`, and return its output for each part."""
    return split_rows(function(concat_rows(parts)), list(map(count_rows, parts))) if parts else []
