"""Image files: decoding, encoding, provenance and screening."""
