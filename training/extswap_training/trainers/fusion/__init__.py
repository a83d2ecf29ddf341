"""The `fusion` stage, which trains the fusion network behind a frozen generator and mapper."""
