"""Training sets: reading, labels, augmentation and fixed latent codes."""
