"""Differentiable losses, shared by latent optimization and training."""
