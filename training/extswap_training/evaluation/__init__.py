"""Evaluation of a bundle, measured on the outputs of the whole pipeline."""
