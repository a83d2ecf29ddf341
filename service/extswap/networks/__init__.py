"""Network architectures, each with its config class. Images are RGB in -1..1."""
