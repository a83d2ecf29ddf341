"""Model bundles: directories with a manifest and one safetensors file for each network."""
