/* The executor cache that torch_npu drives. It hashes a call itself and names the addresses of its tensors. On a hit it
   makes no descriptor and skips phase 1. */
#include "sim.h"

enum { SLOTS = 4093 }; /* a call evicts the one that has its slot */

static Executor *slots[SLOTS];

/* The call that this thread is about to make. */
static __thread struct {
    CacheKey key;
    void **addresses;
    size_t tensors;
} next_call;

static Executor **slot_of(CacheKey key) {
    size_t hash = 0;
    for (size_t i = 0; i < key.size; i++) hash = (hash * 257 + ((unsigned char *)key.bytes)[i]) % SLOTS;
    return &slots[hash];
}

/* An executor for the same call that needs no descriptors. */
static Executor *detached(const Executor *executor, void *const *addresses) {
    Executor *copy = sim_allocate(sizeof *copy);
    copy->name = executor->name, copy->request = executor->request;
    copy->request.text = strdup(executor->request.text);
    copy->request.addresses = sim_copy(addresses, executor->request.tensors * sizeof *addresses);
    return copy;
}

static void forget_next_call(void) {
    free(next_call.key.bytes), free(next_call.addresses);
    memset(&next_call, 0, sizeof next_call);
}

void sim_take_cache_key(Executor *executor) {
    if (next_call.tensors == executor->request.tensors) executor->key = next_call.key, next_call.key.bytes = NULL;
    forget_next_call();
}

void sim_keep_in_cache(const Executor *executor) {
    if (!executor->key.size || executor->synchronous) return;
    LOCKED;
    Executor **slot = slot_of(executor->key);
    if (*slot) sim_free_executor(*slot);
    *slot = detached(executor, executor->request.addresses);
    (*slot)->key = (CacheKey){sim_copy(executor->key.bytes, executor->key.size), executor->key.size};
}

#pragma GCC visibility push(default)

bool CanUsePTACache(const char *name) {
    const char *limit = getenv("ACLNN_CACHE_LIMIT");
    return (void)name, !getenv("DISABLE_L2_CACHE") && (!limit || atol(limit) > 0);
}

void InitPTACacheThreadLocal(void) { forget_next_call(); }
void UnInitPTACacheThreadLocal(void) { forget_next_call(); }

void AddTensorAddrToCachedList(void *address) {
    if (!(next_call.addresses = realloc(next_call.addresses, ++next_call.tensors * sizeof address))) abort();
    next_call.addresses[next_call.tensors - 1] = address;
}

void SetPTACacheHashKey(uint8_t *bytes, size_t size) {
    free(next_call.key.bytes);
    next_call.key = (CacheKey){sim_copy(bytes, size), size};
}

/* The hash 0 stands for a call that must not be cached. */
void SetPTAHashKey(uint64_t hash) { SetPTACacheHashKey((uint8_t *)&hash, hash ? sizeof hash : 0); }

aclOpExecutor *PTAFindExecCache(uint8_t *bytes, size_t size, uint64_t *workspace_size) {
    LOCKED;
    if (!next_call.key.size) return NULL; /* `size` then only says that the key was too long for its buffer */
    const Executor *kept = *slot_of((CacheKey){bytes, size});
    if (!kept || kept->key.size != size || memcmp(kept->key.bytes, bytes, size)) return NULL;
    if (kept->request.tensors != next_call.tensors) return NULL;
    sim_count_cache_hit();
    *workspace_size = kept->request.workspace_size;
    return sim_new_handle(EXECUTOR, detached(kept, next_call.addresses));
}

aclOpExecutor *PTAGetExecCache(uint64_t hash, uint64_t *workspace_size) {
    return PTAFindExecCache((uint8_t *)&hash, sizeof hash, workspace_size);
}

#pragma GCC visibility pop
