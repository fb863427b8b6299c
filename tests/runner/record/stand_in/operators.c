/* libopapi.so, or with CUSTOM a package's libcust_opapi.so. FAULTY gets one element of aclnnTake and aclnnAccrue wrong. */
#include "cann.h"
#include "include/aclnn_stand_in.h"

#include <signal.h>
#include <stdio.h>

#define PLAN(op, ...) int op##GetWorkspaceSize(__VA_ARGS__, uint64_t *workspace, aclOpExecutor **executor)
#define PLANNED(...) plan((aclOpExecutor){__VA_ARGS__}, workspace, executor)
#define QUEUED(op) SECOND_PHASE(op) { return enqueue(executor); }
#define AT(type, tensor, index) ((type *)on_host((tensor).data))[(tensor).offset + (index) * (tensor).strides[0]]
enum { OUT_OF_RANGE = 507035 };

#ifdef CUSTOM
static int axpy(const aclOpExecutor *call) {
    for (int64_t index = 0; index < call->tensors[0].dims[0]; index++)
        AT(float, call->tensors[1], index) += call->number * AT(float, call->tensors[0], index);
    return 0;
}
PLAN(aclnnAxpy, const aclTensor *x, float a, aclTensor *y) { return PLANNED(axpy, {*x, *y}, .number = a); }
QUEUED(aclnnAxpy)

/* The package's own version of a built-in operator. It calls another, as composite operators do. */
PLAN(aclnnShorten, aclTensor *out) { return aclnnCountGetWorkspaceSize(2, out, workspace, executor); }
SECOND_PHASE(aclnnShorten) { return aclnnCount(workspace, size, executor, stream); }
#else

static int nothing(const aclOpExecutor *call) { return 0; }

static int take(const aclOpExecutor *call) {
    aclTensor table = call->tensors[0], rows = call->tensors[1], y = call->tensors[2];
    for (int64_t index = 0; index < rows.dims[0]; index++) {
        int32_t row = AT(int32_t, rows, index);
        if (row < 0 || row >= table.dims[0]) return OUT_OF_RANGE;
        AT(float, y, index) = AT(float, table, row);
    }
#ifdef FAULTY
    AT(float, y, rows.dims[0] / 2) += 1;
#endif
    return 0;
}
PLAN(aclnnTake, const aclTensor *table, const aclTensor *rows, const aclTensor *y) { return PLANNED(take, {*table, *rows, *y}); }
QUEUED(aclnnTake)

static int put(const aclOpExecutor *call) {
    aclTensor cache = call->tensors[0], rows = call->tensors[1], values = call->tensors[2];
    for (int64_t index = 0; index < rows.dims[0]; index++) AT(float, cache, AT(int32_t, rows, index)) = AT(float, values, index);
    return 0;
}
PLAN(aclnnPut, const aclTensor *cache, const aclTensor *rows, const aclTensor *values) { return PLANNED(put, {*cache, *rows, *values}); }
QUEUED(aclnnPut)

static int count_up(const aclOpExecutor *call) {
    for (int64_t index = 0; index < call->number; index++) AT(int32_t, call->tensors[0], index) = index + 1;
    return 0;
}
PLAN(aclnnCount, int64_t count, aclTensor *out) { return PLANNED(count_up, {*out}, .number = count); }
QUEUED(aclnnCount)

/* Adds to `out`, in its dtype, the product of two float inputs. */
static int accrue(const aclOpExecutor *call) {
    for (int64_t index = 0; index < call->tensors[0].dims[0]; index++) {
        float term = AT(float, call->tensors[0], index) * AT(float, call->tensors[1], index);
#ifdef FAULTY
        if (index == 3) term += 2;
#endif
        if (call->number) AT(int32_t, call->tensors[2], index) += (int32_t)(100 * term);
        else AT(float, call->tensors[2], index) += term;
    }
    return 0;
}
PLAN(aclnnAccrue, const aclTensor *gradOutput, const aclTensor *output, bool counts, aclTensor *out) {
    return PLANNED(accrue, {*gradOutput, *output, *out}, .number = counts);
}
QUEUED(aclnnAccrue)

static int swap(const aclOpExecutor *call) {
    float first = AT(float, call->tensors[0], 0);
    AT(float, call->tensors[0], 0) = AT(float, call->tensors[1], 0);
    AT(float, call->tensors[1], 0) = first;
    return 0;
}
PLAN(aclnnSwap, const aclTensor *q, const aclTensor *k) { return PLANNED(swap, {*q, *k}); }
QUEUED(aclnnSwap)

PLAN(aclnnShorten, aclTensor *out) { return PLANNED(nothing, .reshaped = out); }
SECOND_PHASE(aclnnShorten) {
    executor->reshaped->dims[0] = 1;
    return enqueue(executor);
}

PLAN(aclnnLook, const aclTensor *x, const aclTensor *weight, const aclTensor *mask, aclTensor *y, const aclTensorList *others) {
    return PLANNED(nothing);
}
QUEUED(aclnnLook)

PLAN(aclnnEverything, const aclTensor *x, float f0, double f1, int8_t i0, uint8_t i1, int32_t i2, bool flag, aclDataType dtype,
     double f2, double f3, double f4, double f5, double f6, double f7, uint64_t i3, char *text, float f8, int64_t i4, double f9,
     const aclScalar *scalar, const aclIntArray *ints, const aclFloatArray *floats, const aclBoolArray *bools,
     const aclScalarList *scalars, const aclIntArray *missing) {
    printf("%g %g %g %g %g %g %g %g %g %g ", f0, f1, f2, f3, f4, f5, f6, f7, f8, f9);
    printf("%d %d %d %lu %ld %d %d %s\n", i0, i1, i2, i3, i4, flag, dtype, text);
    return PLANNED(nothing);
}
QUEUED(aclnnEverything)

static int fail(const aclOpExecutor *call) {
    if (call->number == 3) raise(SIGSEGV);
    return call->number == 4 ? OUT_OF_RANGE : 0;
}
PLAN(aclnnFail, const aclTensor *rows, int64_t how) {
    if (how == 2) raise(SIGSEGV);
    return how == 1 ? 161002 : PLANNED(fail, .number = how);
}
QUEUED(aclnnFail)

PLAN(aclnnFused, const char *group) { return PLANNED(nothing); }
QUEUED(aclnnFused)

PLAN(aclnnUndeclared, int64_t number) { return PLANNED(nothing); }
QUEUED(aclnnUndeclared)
#endif
