/* out = x where x >= 0, and slope * x elsewhere. float32, of rank 0 to 8. Both tensors may be strided. */
#pragma once
#include "aclnn/aclnn_base.h"

aclnnStatus aclnnLeakyGetWorkspaceSize(const aclTensor *x, double slope, const aclTensor *out,
                                       uint64_t *workspaceSize, aclOpExecutor **executor);
aclnnStatus aclnnLeaky(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);
