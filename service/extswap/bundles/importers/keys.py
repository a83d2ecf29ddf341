"""Renames the keys of a state dict."""

from collections.abc import Mapping

from torch import Tensor


def rename_keys(state: Mapping[str, Tensor], replacements: Mapping[str, str]) -> dict[str, Tensor]:
    """Applies each substring replacement to every key, in order."""
    for old, new in replacements.items():
        state = {key.replace(old, new): tensor for key, tensor in state.items()}
    return dict(state)
