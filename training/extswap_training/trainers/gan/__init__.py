"""StyleGAN2-ADA training, for `extswap-train gan`."""
