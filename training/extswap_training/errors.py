"""Errors that only training raises."""

from extswap.errors import ExtswapError


class BadDataset(ExtswapError):
    code = "bad_dataset"


class TrainingFailed(ExtswapError):
    code = "training_failed"
