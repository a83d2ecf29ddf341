"""Splitting and joining nested tuples of tensors."""

from typing import NamedTuple

import torch
from hypothesis import given
from hypothesis import strategies as st

from extswap.runtime.rows import concat_rows, count_rows, map_concatenated, map_tensors, split_rows


class NestedRows(NamedTuple):
    index: torch.Tensor
    nested: tuple


def make_rows(row_count):
    return NestedRows(torch.arange(row_count), (torch.randn(row_count, 2, 3),))


@given(st.integers(1, 30), st.integers(1, 40))
def test_concat_inverts_split_by_chunk_size(row_count, chunk_size):
    rows = make_rows(row_count)
    parts = split_rows(rows, chunk_size)
    assert list(map(count_rows, parts)) == list(map(len, rows.index.split(chunk_size)))
    assert {type(item) for item in [*parts, concat_rows(parts)]} == {NestedRows}
    torch.testing.assert_close(concat_rows(parts), rows, rtol=0, atol=0)


@given(st.lists(st.integers(0, 5), max_size=6))
def test_map_concatenated_equals_mapping_each_part(row_counts):
    def negate_rows(rows):
        return map_tensors(torch.neg, rows)

    parts = list(map(make_rows, row_counts))
    torch.testing.assert_close(map_concatenated(negate_rows, parts), list(map(negate_rows, parts)))
