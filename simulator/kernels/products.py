"""The matrix products of a fixed rank. They run on the kernel of aclnnMatmul."""

from __future__ import annotations

from ..arguments import Tensor
from ..call import Call
from ..registry import Kernel, operator
from .matmul import matmul


@operator("aclnnMm(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)", library="nn")
def mm(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    call.require(self.rank == mat2.rank == 2, "both operands must have rank 2")
    call.require_shape(out, (self.shape[0], mat2.shape[1]))
    return matmul(call, self, mat2, out, mode)


@operator(
    "aclnnBatchMatMul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    library="nn",
    header="aclnn_batch_matmul.h",
)
def batch_mat_mul(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    call.require(self.rank == mat2.rank == out.rank == 3, "every tensor must have rank 3")
    call.require_shape(out, (out.shape[0], self.shape[1], mat2.shape[2]))
    return matmul(call, self, mat2, out, mode)
