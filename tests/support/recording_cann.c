/* The least CANN that opconform can run on. Device memory is the host's, and every argument is written down. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int aclDataType, aclnnStatus;
typedef struct Object {
    const char *kind;
    int dtype, format;
    int64_t count, storage_rank, offset, shape[32], strides[32], storage[32];
    void *data;
} aclTensor, aclScalar, aclIntArray, aclFloatArray, aclBoolArray, aclTensorList, aclScalarList, Object;
typedef struct { int unused; } aclOpExecutor;

static const char *last_error;
static const int WIDTHS[64] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1, [16] = 8, 16, [27] = 2, [34] = 1, 1, 1, 1};

int aclInit(const char *config) { return 0; }
int aclFinalize(void) { return 0; }
int aclrtGetDeviceCount(uint32_t *count) { *count = 1; return 0; }
const char *aclrtGetSocName(void) { return "Ascend910B3"; }
int aclrtSetDevice(int card) { return 0; }
int aclrtResetDevice(int card) { return 0; }
int aclrtCreateStream(void **stream) { *stream = &last_error; return 0; }
int aclrtSynchronizeStream(void *stream) { return 0; }
int aclrtDestroyStream(void *stream) { return 0; }
int aclrtMalloc(void **address, size_t size, int policy) { return (*address = malloc(size)) ? 0 : 207001; }
int aclrtFree(void *address) { free(address); return 0; }
int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind) { memcpy(to, from, size); return 0; }
const char *aclGetRecentErrMsg(void) { const char *text = last_error; last_error = NULL; return text; }

static Object *make(const char *kind, int dtype, const void *values, uint64_t count, size_t width) {
    Object *object = calloc(1, sizeof(Object) + count * width);
    *object = (Object){kind, dtype, .count = count, .data = object + 1};
    memcpy(object->data, values, count * width);
    return object;
}

Object *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                        int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    Object *tensor = calloc(1, sizeof(Object));
    *tensor = (Object){"aclTensor*", dtype, format, rank, storage_rank, offset, .data = data};
    memcpy(tensor->shape, shape, 8 * rank);
    memcpy(tensor->strides, strides, 8 * rank);
    memcpy(tensor->storage, storage, 8 * storage_rank);
    return tensor;
}
Object *aclCreateScalar(void *value, int dtype) { return make("aclScalar*", dtype, value, 1, WIDTHS[dtype]); }
Object *aclCreateIntArray(void *values, uint64_t count) { return make("aclIntArray*", 9, values, count, 8); }
Object *aclCreateFloatArray(void *values, uint64_t count) { return make("aclFloatArray*", 0, values, count, 4); }
Object *aclCreateBoolArray(void *values, uint64_t count) { return make("aclBoolArray*", 12, values, count, 1); }
Object *aclCreateTensorList(void *members, uint64_t count) { return make("aclTensorList*", -1, members, count, 8); }
Object *aclCreateScalarList(void *members, uint64_t count) { return make("aclScalarList*", -1, members, count, 8); }

static int64_t size_of(const Object *tensor) {
    int64_t size = 1;
    for (int dim = 0; dim < tensor->count; dim++) size *= tensor->shape[dim];
    return size;
}

/* The element at a position in row-major order. */
static void *at(const Object *tensor, int64_t position) {
    int64_t index = tensor->offset;
    for (int dim = tensor->count - 1; dim >= 0; dim--) {
        index += position % tensor->shape[dim] * tensor->strides[dim];
        position /= tensor->shape[dim];
    }
    return (char *)tensor->data + index * WIDTHS[tensor->dtype];
}
#define F(tensor, position) (*(float *)at(tensor, position))
#define EACH(tensor) for (int64_t i = 0, size = size_of(tensor); i < size; i++)
#define MEMBER(list, index) (((Object **)(list)->data)[index])

static void put_bytes(FILE *log, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) fprintf(log, "%02x", ((const unsigned char *)bytes)[i]);
}

static void put_dims(FILE *log, const char *key, const int64_t *dims, int count) {
    fprintf(log, ", \"%s\": [", key);
    for (int i = 0; i < count; i++) fprintf(log, "%s%ld", i ? ", " : "", (long)dims[i]);
    fputs("]", log);
}

static void put_value(FILE *log, const char *kind, const void *value, size_t width) {
    if (!value) { fputs("null", log); return; }
    fprintf(log, "{\"kind\": \"%s\", \"bytes\": \"", kind);
    put_bytes(log, value, width);
    fputs("\"}", log);
}

/* Of a tensor's elements, only the first 4,096. */
static void put_object(FILE *log, const Object *object) {
    if (!object) { fputs("null", log); return; }
    fprintf(log, "{\"kind\": \"%s\", \"dtype\": %d", object->kind, object->dtype);
    if (object->dtype < 0) {
        fputs(", \"members\": [", log);
        for (int i = 0; i < object->count; i++) { fputs(i ? ", " : "", log); put_object(log, MEMBER(object, i)); }
        fputs("]}", log);
        return;
    }
    bool is_tensor = !strcmp(object->kind, "aclTensor*");
    if (is_tensor) {
        fprintf(log, ", \"format\": %d, \"offset\": %ld", object->format, (long)object->offset);
        fprintf(log, ", \"address\": %lu", (unsigned long)object->data);
        put_dims(log, "shape", object->shape, object->count);
        put_dims(log, "strides", object->strides, object->count);
        put_dims(log, "storage", object->storage, object->storage_rank);
    }
    fputs(", \"bytes\": \"", log);
    if (!is_tensor) put_bytes(log, object->data, object->count * WIDTHS[object->dtype]);
    else for (int64_t i = 0; i < size_of(object) && i < 4096; i++) put_bytes(log, at(object, i), WIDTHS[object->dtype]);
    fputs("\"}", log);
}
