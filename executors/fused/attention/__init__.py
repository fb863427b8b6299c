"""Scaled dot-product attention, for training and for inference. docs/attention.md derives the tolerances."""
