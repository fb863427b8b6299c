"""Clamps, by tensors and by scalars."""
