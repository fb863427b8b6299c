"""Operators that slide a window over the planes of an image, or resample them."""
