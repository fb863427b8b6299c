/* A custom operator that computes on the host, so that it needs no device compiler. -DDROP_TAIL gives it a bug. */
#include "aclnn_leaky.h"

#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"

enum { NULL_POINTER = 161001, INVALID = 161002, RUNTIME_ERROR = 361001, MAX_RANK = 8 };

typedef struct {
    uint64_t rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK], count, span;
    float *first;
} View;

typedef struct {
    View x, out;
    float slope;
} Plan;

/* One call at a time, which the executor of the first phase stands for. */
static Plan plan;

/* operator delete[], for the arrays that the getters return. */
void _ZdaPv(void *);

static int describe(const aclTensor *tensor, View *view) {
    int64_t *shape = NULL, *strides = NULL, offset = 0;
    void *storage = NULL;
    aclDataType dtype;
    aclFormat format;
    aclGetDataType(tensor, &dtype);
    aclGetFormat(tensor, &format);
    aclGetViewShape(tensor, &shape, &view->rank);
    aclGetViewStrides(tensor, &strides, &view->rank);
    aclGetViewOffset(tensor, &offset);
    aclGetRawTensorAddr(tensor, &storage);
    int valid = dtype == ACL_FLOAT && format == ACL_FORMAT_ND && view->rank <= MAX_RANK;
    view->first = (float *)storage + offset;
    view->count = view->span = 1;
    for (uint64_t axis = 0; valid && axis < view->rank; axis++) {
        view->shape[axis] = shape[axis];
        view->strides[axis] = strides[axis];
        view->count *= shape[axis];
        view->span += (shape[axis] - 1) * strides[axis];
    }
    _ZdaPv(shape);
    _ZdaPv(strides);
    return valid;
}

static int64_t position(const View *view, int64_t index) {
    int64_t at = 0;
    for (uint64_t axis = view->rank; axis-- > 0; index /= view->shape[axis])
        at += index % view->shape[axis] * view->strides[axis];
    return at;
}

aclnnStatus aclnnLeakyGetWorkspaceSize(const aclTensor *x, double slope, const aclTensor *out,
                                       uint64_t *workspaceSize, aclOpExecutor **executor) {
    if (!x || !out || !workspaceSize || !executor) return NULL_POINTER;
    if (!describe(x, &plan.x) || !describe(out, &plan.out) || plan.x.rank != plan.out.rank) return INVALID;
    if (memcmp(plan.x.shape, plan.out.shape, plan.x.rank * sizeof(int64_t))) return INVALID;
    plan.slope = (float)slope;
    *workspaceSize = 0;
    *executor = (aclOpExecutor *)&plan;
    return 0;
}

aclnnStatus aclnnLeaky(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream) {
    (void)workspace, (void)workspaceSize;
    const Plan *call = (const Plan *)executor;
    int64_t count = call->x.count;
    if (!count) return 0;
#ifdef DROP_TAIL
    if (count > 8) count -= count % 8;
#endif
    size_t x_bytes = call->x.span * sizeof(float), out_bytes = call->out.span * sizeof(float);
    float *x = malloc(x_bytes), *out = malloc(out_bytes);
    int failed = !x || !out || aclrtSynchronizeStream(stream) ||
                 aclrtMemcpy(x, x_bytes, call->x.first, x_bytes, ACL_MEMCPY_DEVICE_TO_HOST) ||
                 aclrtMemcpy(out, out_bytes, call->out.first, out_bytes, ACL_MEMCPY_DEVICE_TO_HOST);
    for (int64_t index = 0; !failed && index < count; index++) {
        float value = x[position(&call->x, index)];
        out[position(&call->out, index)] = value >= 0 ? value : call->slope * value;
    }
    failed = failed || aclrtMemcpy(call->out.first, out_bytes, out, out_bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    free(x);
    free(out);
    return failed ? RUNTIME_ERROR : 0;
}
