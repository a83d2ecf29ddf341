"""Discriminators, adversarial losses and adaptive discriminator augmentation (ADA)."""
