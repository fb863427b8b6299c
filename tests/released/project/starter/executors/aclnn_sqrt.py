"""aclnnSqrt. The guide docs/adding-an-operator.md of opconform explains every field."""

from opconform.executors import FLOAT16, FLOAT32, Support, define


def golden(self):
    """Return out, computed with torch on the CPU."""
    raise NotImplementedError("the golden of aclnnSqrt has not been written yet")


define(
    "aclnnSqrt(const aclTensor* self, aclTensor* out)",
    golden=golden,
    # Only the prototype comes from the header. Check the rest against the operator's documentation.
    dtypes=[Support([FLOAT32, FLOAT16])],
    precision="elementwise",
    outputs=("out",),
)
