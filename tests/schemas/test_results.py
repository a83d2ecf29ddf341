"""Merging the results of a request's slices."""

from extswap.schemas.results import Picture, Result, merge_results


def test_merge_concatenates_lists_in_slice_order():
    pictures = [
        Picture(data=b"", media_type="image/png", width=1, height=1, seed=seed) for seed in range(3)
    ]
    results = [Result(images=pictures[:2]), Result(), Result(images=pictures[2:])]
    assert merge_results(results) == Result(images=pictures)
