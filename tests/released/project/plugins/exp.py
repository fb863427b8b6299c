import torch

from opconform.executors import FLOATS, by_generation, define

define("aclnnExp(const aclTensor* self, aclTensor* out)", golden=torch.exp, dtypes=by_generation(FLOATS))
