"""Operators as data: each one's contract, golden and torch call. These names are what a user's executor may use."""

# Executors say `import torch`, which must already have happened without CANN.
from ..golden import tensors as tensors
from ..golden.data import Choice, Named, Uniform
from ..golden.dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    dtype_named,
)
from .contract.forms import broadcast_forms, dim_forms, dims_forms, list_forms, padding_forms
from .contract.operator import Alternative, Rule, Support, Unspecified, lead_dtype, promoted
from .contract.products import by_generation
from .contract.registry import define

__all__ = [
    "BASE",
    "BFLOAT16",
    "BOOL",
    "COMPLEX",
    "FLOAT16",
    "FLOAT32",
    "FLOAT64",
    "FLOATS",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "INTEGERS",
    "UINT8",
    "Alternative",
    "Choice",
    "Named",
    "Rule",
    "Support",
    "Uniform",
    "Unspecified",
    "broadcast_forms",
    "by_generation",
    "define",
    "dim_forms",
    "dims_forms",
    "dtype_named",
    "lead_dtype",
    "list_forms",
    "padding_forms",
    "promoted",
]
