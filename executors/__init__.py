"""Operators as data: each one's contract, golden and torch call."""

# Executors say `import torch`, which must already have happened without CANN.
from ..golden import tensors as tensors
