/* A CANN stand-in that owes nothing to the simulator: the required functions, and float32 operators of rank 2.
   RUNTIME, META, OPERATOR, SECOND_OPERATOR and STUB each build one library, and TIMED adds to RUNTIME. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int64_t dims[8], strides[8], offset; uint64_t rank; int dtype; float *data; } Tensor;
typedef struct { int64_t values[8]; uint64_t size; } Ints;

#ifdef STUB
int aclInit(const char *path) { return 0; }
#endif

#ifdef RUNTIME
static int card = -1;
/* Whether the variable names the current card. */
int stand_in_says(const char *name) { return getenv(name) && strchr(getenv(name), '0' + card); }

int aclInit(const char *path) { return 0; }
int aclFinalize(void) { return 0; }
#ifndef BARE
int aclrtGetDeviceCount(uint32_t *count) { *count = getenv("CARDS") ? atoi(getenv("CARDS")) : 1; return 0; }
const char *aclrtGetSocName(void) { return getenv("SOC") ? getenv("SOC") : "Ascend910B3"; }
#endif
int aclrtSetDevice(int32_t id) {
    card = id;
    if (stand_in_says("DEADLY_CARDS")) raise(SIGSEGV);
    return stand_in_says("CLOSED_CARDS") ? 507033 : 0;
}
int aclrtResetDevice(int32_t id) { return 0; }
int aclrtCreateStream(void **stream) { *stream = &card; return 0; }
int aclrtSynchronizeStream(void *stream) { return stream == &card ? 0 : 107003; }
int aclrtDestroyStream(void *stream) { return 0; }
int aclrtMalloc(void **address, size_t size, int policy) { return size ? posix_memalign(address, 64, size) : 100000; }
int aclrtFree(void *address) { free(address); return address ? 0 : 100000; }
int aclrtMemcpy(void *to, size_t room, const void *from, size_t count, int kind) {
    if (!count || count > room) return 100000;
    memcpy(to, from, count);
    return 0;
}
#endif

#ifdef TIMED
static int status_of(const char *function) {
    return getenv("FAILING") && !strcmp(getenv("FAILING"), function) ? 207000 : 0;
}
int aclrtCreateEvent(void **event) { *event = malloc(1); return status_of(__func__); }
int aclrtRecordEvent(void *event, void *stream) { return stream == &card ? status_of(__func__) : 107003; }
int aclrtDestroyEvent(void *event) { free(event); return status_of(__func__); }
int aclrtEventElapsedTime(float *milliseconds, void *start, void *end) {
    static int launches;
    *milliseconds = atof(getenv("MILLISECONDS")) * (launches++ % 2 ? 3 : 1);
    return start != end ? status_of(__func__) : 107000;
}
int aclrtSetOpExecuteTimeOut(uint32_t seconds) { return status_of(__func__) ?: setenv("PATIENT", seconds > 68 ? "0" : "", 1); }
#endif

#ifdef META
Tensor *aclCreateTensor(const int64_t *dims, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                        int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    Tensor *tensor = malloc(sizeof *tensor);
    *tensor = (Tensor){.offset = offset, .rank = rank, .dtype = dtype, .data = data};
    memcpy(tensor->dims, dims, rank * sizeof *dims);
    memcpy(tensor->strides, strides, rank * sizeof *strides);
    return tensor;
}
Ints *aclCreateIntArray(const int64_t *values, uint64_t size) {
    Ints *ints = malloc(sizeof *ints);
    memcpy(ints->values, values, size * sizeof *values);
    ints->size = size;
    return ints;
}
int aclDestroyTensor(Tensor *tensor) { free(tensor); return 0; }
int aclDestroyIntArray(Ints *ints) { free(ints); return 0; }
#endif

int stand_in_says(const char *name);
typedef struct { Tensor self, out; int64_t left; } Plan;

static float *at(const Tensor *tensor, int64_t row, int64_t column) {
    return tensor->data + tensor->offset + row * tensor->strides[0] + column * tensor->strides[1];
}

#ifdef SECOND_OPERATOR
int aclnnAbsGetWorkspaceSize(const Tensor *self, Tensor *out, uint64_t *workspace, Plan **plan) {
    *plan = malloc(sizeof **plan);
    **plan = (Plan){*self, *out, 0};
    return *workspace = 0;
}

int aclnnAbs(void *workspace, uint64_t size, Plan *plan, void *stream) {
    for (int64_t row = 0; row < plan->out.dims[0]; row++)
        for (int64_t column = 0; column < plan->out.dims[1]; column++)
            *at(&plan->out, row, column) = __builtin_fabsf(*at(&plan->self, row, column)) + stand_in_says("WRONG_CARDS");
    free(plan);
    return 0;
}
#endif

#ifdef OPERATOR
#ifndef BIAS
#define BIAS 0
#endif
int aclnnReplicationPad1dGetWorkspaceSize(const Tensor *self, const Ints *padding, Tensor *out, uint64_t *workspace,
                                          Plan **plan) {
    if (!self || !padding || !out) return 161001;
    if (getenv("NO_KERNELS")) return 561112;
    if (self->rank != 2 || self->dtype != 0 || padding->size != 2) return 161002;
    *plan = malloc(sizeof **plan);
    **plan = (Plan){*self, *out, padding->values[0]};
    *workspace = 96;
    return 0;
}

int aclnnReplicationPad1d(void *workspace, uint64_t size, Plan *plan, void *stream) {
    if (!workspace || size != 96) return 161001;
    if (getenv("SLOW") && !stand_in_says("PATIENT")) return 507017;
    if (getenv("CRASH")) raise(SIGSEGV);
    memset(workspace, 1, size);
    for (int64_t row = 0; row < plan->out.dims[0]; row++)
        for (int64_t column = 0; column < plan->out.dims[1]; column++) {
            int64_t from = column - plan->left, last = plan->self.dims[1] - 1;
            *at(&plan->out, row, column) = *at(&plan->self, row, from < 0 ? 0 : from > last ? last : from);
            if (BIAS || stand_in_says("WRONG_CARDS")) *at(&plan->out, row, column) += 1;
        }
    free(plan);
    return 0;
}
#endif
