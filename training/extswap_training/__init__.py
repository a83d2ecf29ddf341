"""Training and evaluation of extswap bundles."""
