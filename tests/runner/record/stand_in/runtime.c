/* libascendcl.so */
#include "cann.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define DEVICE_BIT ((uintptr_t)1 << 54)
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, QUEUE = 4096, IN_CAPTURE = 107027 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static aclOpExecutor queue[QUEUE];
static int queued, fault, is_capturing;

char *on_host(const void *address) { return (char *)((uintptr_t)address & ~DEVICE_BIT); }

static void drain(void) {
    for (int index = 0; index < queued; index++) fault |= queue[index].kernel(&queue[index]);
    queued = 0;
}

int enqueue(aclOpExecutor *executor) {
    pthread_mutex_lock(&lock);
    if (queued == QUEUE) drain();
    if (!is_capturing) queue[queued++] = *executor;
    pthread_mutex_unlock(&lock);
    if (!executor->is_repeatable) free(executor);
    return 0;
}

int aclrtSynchronizeStream(void *stream) {
    if (is_capturing) abort();
    pthread_mutex_lock(&lock);
    drain();
    int status = fault;
    fault = 0;
    pthread_mutex_unlock(&lock);
    return status;
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t count, int kind) {
    uintptr_t on_device = (uintptr_t)(kind == DEVICE_TO_HOST ? from : to);
    if (!count || count > room || !(on_device & DEVICE_BIT)) return 100000;
    memcpy(on_host(to), on_host(from), count);
    return 0;
}

int aclrtMalloc(void **address, size_t size, int policy) {
    *address = (void *)((uintptr_t)calloc(size, 1) | DEVICE_BIT);
    return 0;
}

int aclrtFree(void *address) {
    free(on_host(address));
    return 0;
}

int aclmdlRICaptureBegin(void *stream, int mode) {
    is_capturing = true;
    return 0;
}

int aclmdlRICaptureEnd(void *stream, void **graph) {
    is_capturing = false;
    return 0;
}

int aclrtGetDeviceCount(uint32_t *count) {
    *count = 1;
    return 0;
}

int aclrtCreateStream(void **stream) {
    *stream = queue;
    return 0;
}

const char *aclrtGetSocName(void) { return "Ascend910B3"; }
int aclInit(const char *path) { return 0; }
int aclFinalize(void) { return 0; }
int aclrtSetDevice(int32_t id) { return 0; }
int aclrtResetDevice(int32_t id) { return 0; }
int aclrtDestroyStream(void *stream) { return 0; }
int HcclAllReduce(void) { return 0; }
