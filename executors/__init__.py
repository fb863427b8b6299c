"""Operators as data: each one's contract, golden and torch call. Every executor, shipped or not, uses these names."""

# Executors say `import torch`, which must already have happened without CANN.
from ..golden import tensors as tensors

# isort: split
from ..common.names import PRODUCTS
from ..golden.conversion import can_cast, promote, promote_with_scalar
from ..golden.data import Choice, Named, Uniform
from ..golden.dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    FP4,
    FP6,
    FP8,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    ORDINARY,
    TENSOR_DTYPES,
    UINT8,
    UINT16,
    UINT64,
    WIDE_UNSIGNED,
    DType,
    Number,
    dtype_named,
)
from ..golden.indices import Indices
from ..golden.layout import Shape
from ..golden.targets import BLOCK_BYTES, Release
from .contract.call import Call, Tensor
from .contract.chance import Tally
from .contract.dtype_table import dtype_table, listed_dtypes
from .contract.following import Computed
from .contract.forms import (
    broadcast_forms,
    crossed_forms,
    dim_forms,
    dims_forms,
    list_forms,
    padding_forms,
    value_forms,
)
from .contract.free import free, free_choice, free_dim
from .contract.images import as_image, half_in_mode, is_untagged, wild
from .contract.leeway import (
    CANCELLATION,
    accumulator,
    always_fits,
    awkward_complex,
    norm,
    root_mean_square,
    sizes,
    sum_overflows,
    sum_size,
)
from .contract.modes import Mode
from .contract.notable import CANDIDATES, EXPONENTS, GATES, LOGITS, MOMENTS, SQUARES, TERMS, around
from .contract.operator import (
    NULL_POINTER,
    TILING_ERROR,
    Alternative,
    Form,
    Outcome,
    Property,
    Random,
    Rule,
    Support,
    Unspecified,
    lead_dtype,
    promoted,
    usual_scalar_dtype,
)
from .contract.products import (
    BEFORE_THE_950,
    BFLOAT16_VALUE,
    CLASSIC,
    NEWER,
    OLDER,
    as_listed,
    by_generation,
    unchecked_output,
)
from .contract.promises import Promise
from .contract.quantised import Quantised
from .contract.registry import define
from .contract.routes import Channels, Convolution, Lookup, Pooling, Product
from .contract.rules import any_status, valid_dim
from .contract.statement import Contract
from .contract.twins import define_in_place
from .families.binary import define_binary, promoted_with_scalar
from .families.comparison import define_comparison
from .families.dropout import dropout_mask, mask_bits, mask_bytes
from .families.foreach import define_foreach
from .families.index import Writes, indexed_along, scattering
from .families.matmul import ALLOW_LOWER, KEEP_DTYPE, USE_FP16, USE_FP32_ADD, USE_HF32, define_matrix_product
from .families.ordering import define_ordering, first_appearances
from .families.reduction import define_along_dim, define_reduction, reduced_axes
from .families.unary import define_unary, define_unary_backward

__all__ = [
    "ALLOW_LOWER",
    "BASE",
    "BEFORE_THE_950",
    "BFLOAT16",
    "BFLOAT16_VALUE",
    "BLOCK_BYTES",
    "BOOL",
    "CANCELLATION",
    "CANDIDATES",
    "CLASSIC",
    "COMPLEX",
    "COMPLEX64",
    "COMPLEX128",
    "EXPONENTS",
    "FLOAT16",
    "FLOAT32",
    "FLOAT64",
    "FLOATS",
    "FP4",
    "FP6",
    "FP8",
    "GATES",
    "INT4",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "INTEGERS",
    "KEEP_DTYPE",
    "LOGITS",
    "MOMENTS",
    "NEWER",
    "NULL_POINTER",
    "OLDER",
    "ORDINARY",
    "PRODUCTS",
    "SQUARES",
    "TENSOR_DTYPES",
    "TERMS",
    "TILING_ERROR",
    "UINT8",
    "UINT16",
    "UINT64",
    "USE_FP16",
    "USE_FP32_ADD",
    "USE_HF32",
    "WIDE_UNSIGNED",
    "Alternative",
    "Call",
    "Channels",
    "Choice",
    "Computed",
    "Contract",
    "Convolution",
    "DType",
    "Form",
    "Indices",
    "Lookup",
    "Mode",
    "Named",
    "Number",
    "Outcome",
    "Pooling",
    "Product",
    "Promise",
    "Property",
    "Quantised",
    "Random",
    "Release",
    "Rule",
    "Shape",
    "Support",
    "Tally",
    "Tensor",
    "Uniform",
    "Unspecified",
    "Writes",
    "accumulator",
    "always_fits",
    "any_status",
    "around",
    "as_image",
    "as_listed",
    "awkward_complex",
    "broadcast_forms",
    "by_generation",
    "can_cast",
    "crossed_forms",
    "define",
    "define_along_dim",
    "define_binary",
    "define_comparison",
    "define_foreach",
    "define_in_place",
    "define_matrix_product",
    "define_ordering",
    "define_reduction",
    "define_unary",
    "define_unary_backward",
    "dim_forms",
    "dims_forms",
    "dropout_mask",
    "dtype_named",
    "dtype_table",
    "first_appearances",
    "free",
    "free_choice",
    "free_dim",
    "half_in_mode",
    "indexed_along",
    "is_untagged",
    "lead_dtype",
    "list_forms",
    "listed_dtypes",
    "mask_bits",
    "mask_bytes",
    "norm",
    "padding_forms",
    "promote",
    "promote_with_scalar",
    "promoted",
    "promoted_with_scalar",
    "reduced_axes",
    "root_mean_square",
    "scattering",
    "sizes",
    "sum_overflows",
    "sum_size",
    "unchecked_output",
    "usual_scalar_dtype",
    "valid_dim",
    "value_forms",
    "wild",
]
