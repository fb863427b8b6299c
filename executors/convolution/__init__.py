"""Convolutions of one to three dimensions, plain and transposed, and their gradients."""
