"""Converters from public checkpoints to our networks, one module for each format."""
