"""Tensor operations that networks, losses and pipelines share, and their fast paths."""
