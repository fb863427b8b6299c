/* Tensors, scalars, arrays and lists. As in CANN, creating one checks next to nothing. */
#include "sim.h"

static int64_t *copy_dims(const int64_t *dims, uint64_t count) { return sim_copy(dims, count * sizeof *dims); }

void sim_reshape(Tensor *tensor, const int64_t *shape, int64_t rank) {
    free(tensor->shape), free(tensor->strides);
    tensor->rank = rank, tensor->shape = copy_dims(shape, rank), tensor->strides = copy_dims(shape, rank);
    uint64_t stride = 1;
    for (int64_t axis = rank; axis--; stride *= shape[axis]) tensor->strides[axis] = (int64_t)stride;
}

static int scalar_size(int dtype) {
    switch (dtype) {
    case ACL_BOOL: case ACL_INT8: case ACL_UINT8: return 1;
    case ACL_INT16: case ACL_UINT16: case ACL_FLOAT16: case ACL_BF16: return 2;
    case ACL_INT32: case ACL_UINT32: case ACL_FLOAT: return 4;
    case ACL_INT64: case ACL_UINT64: case ACL_DOUBLE: case ACL_COMPLEX64: return 8;
    case ACL_COMPLEX128: return 16;
    default: return dtype >= ACL_HIFLOAT8 && dtype <= ACL_FLOAT4_E1M2 && sim_release_from(9, 1);
    }
}

/* Unknown values of the two enums read back as -1. */
static int known(int value, uint64_t members) { return value >= 0 && value < 64 && members >> value & 1 ? value : -1; }
#define BITS(first, last) ((2ull << (last)) - (1ull << (first)))
static const uint64_t DTYPES = BITS(0, 4) | BITS(6, 13) | BITS(16, 17) | BITS(27, 27) | BITS(29, 30) | BITS(33, 41);
static const uint64_t FORMATS = BITS(0, 4) | BITS(12, 12) | BITS(16, 16) | BITS(27, 27) | BITS(29, 30) | BITS(32, 33) |
                                BITS(35, 35) | BITS(47, 47) | BITS(50, 54);

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t *stride,
                           int64_t offset, aclFormat format, const int64_t *storageDims, uint64_t storageDimsNum,
                           void *tensorData) {
    if ((!viewDims && viewDimsNum) || (!storageDims && storageDimsNum)) return NULL;
    Tensor *tensor = sim_allocate(sizeof *tensor);
    *tensor = (Tensor){known(dataType, DTYPES), known(format, FORMATS), offset, .data = tensorData,
                       .storage_rank = storageDimsNum, .storage = copy_dims(storageDims, storageDimsNum)};
    sim_reshape(tensor, viewDims, viewDimsNum);
    if (stride) memcpy(tensor->strides, stride, viewDimsNum * sizeof *stride);
    return sim_new_handle(TENSOR, tensor);
}

/* As in CANN, a shape or an address that is not given stays as it was. */
aclnnStatus aclInitTensor(aclTensor *handle, const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
                          const int64_t *stride, int64_t offset, aclFormat format, const int64_t *storageDims,
                          uint64_t storageDimsNum, void *tensorDataAddr) {
    Tensor *tensor = sim_body(handle, TENSOR);
    if (!tensor) return NULL_ARGUMENT;
    int64_t rank = viewDims && viewDimsNum ? (int64_t)viewDimsNum : tensor->rank;
    int64_t *shape = copy_dims(viewDims && viewDimsNum ? viewDims : tensor->shape, rank);
    sim_reshape(tensor, shape, rank);
    free(shape);
    if (stride && viewDimsNum == (uint64_t)rank) memcpy(tensor->strides, stride, rank * sizeof *stride);
    if (storageDims && storageDimsNum) {
        free(tensor->storage);
        tensor->storage_rank = storageDimsNum, tensor->storage = copy_dims(storageDims, storageDimsNum);
    }
    tensor->dtype = known(dataType, DTYPES), tensor->format = known(format, FORMATS), tensor->offset = offset;
    if (tensorDataAddr) tensor->data = tensorDataAddr;
    return 0;
}

aclnnStatus aclSetRawTensorAddr(aclTensor *handle, void *address) {
    Tensor *tensor = sim_body(handle, TENSOR);
    if (!tensor) return NULL_ARGUMENT;
    tensor->data = address;
    return 0;
}

aclScalar *aclCreateScalar(void *value, aclDataType dataType) {
    int size = scalar_size(dataType);
    if (!value || !size) return NULL;
    Scalar *scalar = sim_allocate(sizeof *scalar);
    scalar->dtype = dataType, scalar->size = size;
    memcpy(scalar->bytes, value, size);
    return sim_new_handle(SCALAR, scalar);
}

static void *create_sequence(Kind kind, const void *items, uint64_t size, size_t item_size) {
    if (!items) size = 0;
    Sequence *sequence = sim_allocate(sizeof *sequence + size * item_size);
    sequence->size = size, sequence->item_size = item_size;
    if (size) memcpy(sequence->items, items, size * item_size);
    return sim_new_handle(kind, sequence);
}

static aclnnStatus destroy(const void *handle, Kind kind) {
    if (!handle) return 0;
    void *body = sim_release(handle, kind);
    if (!body) return sim_fail(INNER_NULL, "a descriptor was destroyed twice, or as another kind");
    aclnnStatus status = 0;
    if (kind == TENSOR) {
        Tensor *tensor = body;
        free(tensor->shape), free(tensor->strides), free(tensor->storage);
    } else if (kind == TENSOR_LIST || kind == SCALAR_LIST) {
        Sequence *list = body;
        for (uint64_t i = 0; i < list->size; i++)
            if (destroy(((void **)list->items)[i], kind == TENSOR_LIST ? TENSOR : SCALAR)) status = INNER_NULL;
    }
    free(body);
    return status;
}

static aclnnStatus get_size(const void *handle, Kind kind, uint64_t *size) {
    const Sequence *sequence = sim_body(handle, kind);
    if (!sequence || !size) return NULL_ARGUMENT;
    *size = sequence->size;
    return 0;
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor) { return destroy(tensor, TENSOR); }
aclnnStatus aclDestroyScalar(const aclScalar *scalar) { return destroy(scalar, SCALAR); }

#define SEQUENCE(Name, KIND, Item)                                                                        \
    acl##Name *aclCreate##Name(Item const *value, uint64_t size) {                                        \
        return create_sequence(KIND, value, size, sizeof *value);                                         \
    }                                                                                                     \
    aclnnStatus aclDestroy##Name(const acl##Name *handle) { return destroy(handle, KIND); }               \
    aclnnStatus aclGet##Name##Size(const acl##Name *handle, uint64_t *size) { return get_size(handle, KIND, size); }

SEQUENCE(IntArray, INT_ARRAY, int64_t)
SEQUENCE(FloatArray, FLOAT_ARRAY, float)
SEQUENCE(BoolArray, BOOL_ARRAY, bool)
SEQUENCE(TensorList, TENSOR_LIST, const aclTensor *)
SEQUENCE(ScalarList, SCALAR_LIST, const aclScalar *)

#define DIMS_GETTER(name, field, length)                                           \
    aclnnStatus name(const aclTensor *handle, int64_t **dims, uint64_t *count) {   \
        const Tensor *tensor = sim_body(handle, TENSOR);                           \
        if (!tensor || !dims || !count) return NULL_ARGUMENT;                      \
        *dims = copy_dims(tensor->field, *count = tensor->length);                 \
        return 0;                                                                  \
    }

DIMS_GETTER(aclGetViewShape, shape, rank)
DIMS_GETTER(aclGetViewStrides, strides, rank)
DIMS_GETTER(aclGetStorageShape, storage, storage_rank)

#define GETTER(name, Type, field)                            \
    aclnnStatus name(const aclTensor *handle, Type *value) { \
        const Tensor *tensor = sim_body(handle, TENSOR);     \
        if (!tensor || !value) return NULL_ARGUMENT;         \
        *value = (Type)tensor->field;                        \
        return 0;                                            \
    }

GETTER(aclGetViewOffset, int64_t, offset)
GETTER(aclGetFormat, aclFormat, format)
GETTER(aclGetDataType, aclDataType, dtype)
GETTER(aclGetRawTensorAddr, void *, data)

aclnnStatus aclnnInit(const char *configPath) { return (void)configPath, 0; }
aclnnStatus aclnnFinalize(void) { return 0; }
