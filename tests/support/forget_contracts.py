"""A plugin under which some of the simulator's operators have no contract, as most of a real install's have none."""

from opconform.executors.contract import registry

FORGOTTEN = ("aclnnSilu", "aclnnRsqrt", "aclnnMm", "aclnnEmbedding", "aclnnInplaceIndexCopy")

registry._entries = {name: entry for name, entry in registry.entries().items() if name not in FORGOTTEN}
