/* libnnopbase.so */
#include "cann.h"

#include <stdlib.h>
#include <string.h>

aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    aclTensor *tensor = malloc(sizeof *tensor);
    *tensor = (aclTensor){.offset = offset, .rank = rank, .dtype = dtype, .data = data};
    int64_t dense = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor->dims[axis] = dims[axis];
        tensor->strides[axis] = strides ? strides[axis] : dense;
        dense *= dims[axis];
    }
    return tensor;
}

static void *sequence(const void *items, uint64_t size, size_t item_size) {
    aclIntArray *array = malloc(sizeof *array + size * item_size);
    array->size = size;
    memcpy(array->bytes, items, size * item_size);
    return array;
}

aclScalar *aclCreateScalar(void *value, int dtype) { return sequence(value, 1, 1); }
aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t size) { return sequence(values, size, 8); }
aclFloatArray *aclCreateFloatArray(const float *values, uint64_t size) { return sequence(values, size, 4); }
aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t size) { return sequence(values, size, 1); }
aclTensorList *aclCreateTensorList(aclTensor **members, uint64_t size) { return sequence(members, size, 8); }
aclScalarList *aclCreateScalarList(aclScalar **members, uint64_t size) { return sequence(members, size, 8); }

static int release(void *object) {
    free(object);
    return 0;
}

int aclDestroyTensor(aclTensor *tensor) { return release(tensor); }
int aclDestroyScalar(aclScalar *scalar) { return release(scalar); }
int aclDestroyIntArray(aclIntArray *array) { return release(array); }
int aclDestroyAclOpExecutor(aclOpExecutor *executor) { return release(executor); }

int aclGetViewShape(const aclTensor *tensor, int64_t **dims, uint64_t *rank) {
    *dims = memcpy(malloc(sizeof tensor->dims), tensor->dims, sizeof tensor->dims);
    *rank = tensor->rank;
    return 0;
}

int aclSetAclOpExecutorRepeatable(aclOpExecutor *executor) {
    executor->is_repeatable = true;
    return 0;
}

int aclSetTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, void *address) {
    executor->tensors[index].data = tensor->data = address;
    return 0;
}

int plan(aclOpExecutor content, uint64_t *workspace, aclOpExecutor **executor) {
    *executor = memcpy(malloc(sizeof content), &content, sizeof content);
    *workspace = 0;
    return 0;
}
