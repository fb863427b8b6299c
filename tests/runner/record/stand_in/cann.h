/* A CANN stand-in for the recorder, which owes nothing to the simulator. Its device memory cannot be read by the host,
   its stream runs only when it is waited for, and it has few optional functions. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { int64_t dims[8], strides[8], offset; uint64_t rank; int dtype; char *data; } aclTensor;
typedef struct { uint64_t size; char bytes[]; } aclIntArray, aclFloatArray, aclBoolArray, aclScalar;
typedef struct { uint64_t size; void *members[]; } aclTensorList, aclScalarList;
typedef int aclDataType;

typedef struct aclOpExecutor {
    int (*kernel)(const struct aclOpExecutor *);
    aclTensor tensors[3], *reshaped;
    double number;
    bool is_repeatable;
} aclOpExecutor;

int aclrtMalloc(void **address, size_t size, int policy);
int aclrtMemcpy(void *to, size_t room, const void *from, size_t count, int kind);
int aclrtSynchronizeStream(void *stream);
aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage, uint64_t storage_rank, void *data);
int aclDestroyTensor(aclTensor *tensor);
aclScalar *aclCreateScalar(void *value, int dtype);
aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t size);

/* Among its libraries. */
char *on_host(const void *device_address);
int enqueue(aclOpExecutor *executor);
int plan(aclOpExecutor content, uint64_t *workspace, aclOpExecutor **executor);
