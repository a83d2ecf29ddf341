"""The training loop and what it needs: checkpoints, optimizers, precision and data parallelism."""
