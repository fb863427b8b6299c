/* What the simulator's libraries share among themselves. One recursive lock guards all of it. */
#ifndef OPCONFORM_SIM_H
#define OPCONFORM_SIM_H

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"

enum { NULL_ARGUMENT = 161001, INVALID_ARGUMENT = 161002, INNER_ERROR = 561000, INNER_NULL = 561103, MAX_CARDS = 64 };

typedef enum {
    TENSOR, SCALAR, INT_ARRAY, FLOAT_ARRAY, BOOL_ARRAY, TENSOR_LIST, SCALAR_LIST, EXECUTOR, STREAM, EVENT,
    DEVICE_MEMORY, HOST_MEMORY, KINDS,
    INTEGER, REAL, STRING /* arguments passed by value */
} Kind;

typedef struct {
    int physical, references;
    aclError poisoned; /* the status of a kernel fault, which every later use repeats */
    bool sick, hung;
    aclrtFloatOverflowMode overflow;
    int64_t options[3];
    size_t allocated;
    aclrtStream default_stream;
} Device;

/* A call as the helper reads it. The text leaves addresses out, so that it is the key of the executor cache. */
typedef struct {
    char *text;
    size_t tensors;
    void **addresses;
    void *workspace;
    uint64_t workspace_size;
} Request;

/* What torch_npu tells calls apart by. With no bytes, a call is not cached. */
typedef struct {
    void *bytes;
    size_t size;
} CacheKey;

typedef struct {
    const char *name;
    Request request;
    const void **tensors; /* their handles, in the order of request.addresses; NULL if it came from the cache */
    CacheKey key;
    aclnnStatus launch_status;
    bool synchronous, repeatable;
} Executor;

typedef enum { NO_ACTION, SEGFAULT, ABORT, HANG } Action;

/* Laid out as helper.py packs it. */
typedef struct {
    int64_t status, action, workspace_size, launch_status, synchronous, nanoseconds, shape_words, message_bytes;
} Reply;

typedef struct {
    Kind kind;
    const void *pointer;
    int64_t integer;
    double real;
} Argument;

typedef struct {
    int64_t dtype, format, offset, rank, storage_rank, *shape, *strides, *storage;
    void *data;
} Tensor;

typedef struct {
    int64_t dtype, size;
    unsigned char bytes[16];
} Scalar;

/* An array, or a list, whose items are handles. */
typedef struct {
    uint64_t size, item_size;
    unsigned char items[];
} Sequence;

#pragma GCC visibility push(default)

/* state.c and log.c */
const char *sim_setting(const char *name);
bool sim_listed(const char *setting, const char *item);
bool sim_release_from(int major, int minor);
int sim_fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
void sim_log(const char *message);
void DlogFlush(void);
int sim_lock(void);
void sim_unlock(int *unused);
#define LOCKED int lock_held __attribute__((cleanup(sim_unlock), unused)) = sim_lock()
void *sim_allocate(size_t bytes);
void *sim_copy(const void *bytes, size_t size);
void *sim_new_handle(Kind kind, void *body);
void *sim_body(const void *handle, Kind kind);
void *sim_release(const void *handle, Kind kind);
void sim_count(Kind kind, int change);
void sim_count_double_free(Kind kind);
void sim_count_launch(int64_t nanoseconds);
void sim_count_cache_hit(void);
void sim_write_stats(void);

/* device.c */
Device *sim_device(void);
aclError sim_no_device(void);
aclError sim_poisoned(const Device *device);

/* memory.c */
int sim_memory_file(void);
void sim_print_address(FILE *out, const void *address, const Device *device);

/* helper.c */
aclError sim_start_helper(void);
void sim_stop_helper(void);
bool sim_was_last_planned(const Request *request, const Device *device);
Reply sim_ask(const char *verb, const Request *request, const Device *device, bool saturate, int64_t **shapes);

/* stream.c */
aclError sim_enqueue(aclrtStream stream, const Request *request);
aclError sim_run_now(aclrtStream stream, const Request *request, int64_t **shapes, int64_t *shape_words);
void sim_close_default_stream(Device *device);

/* descriptors.c and executor.c */
void sim_reshape(Tensor *tensor, const int64_t *shape, int64_t rank);
aclnnStatus sim_plan(const char *module, const char *name, const Argument *arguments, size_t count,
                     uint64_t *workspace_size, aclOpExecutor **executor);
aclnnStatus sim_launch(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream);
void sim_free_executor(Executor *executor);

/* torch_cache.c */
void sim_take_cache_key(Executor *executor);
void sim_keep_in_cache(const Executor *executor);

#pragma GCC visibility pop

#endif
