"""Faces in images: detection, alignment, analysis and blending."""
