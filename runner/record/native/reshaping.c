/* Phase 2 of an operator such as aclnnNonzero rewrites its output's shape, and the program may pass that tensor on. */
#include "recorder.h"

enum { MAX_RESHAPERS = 64 };
typedef int32_t Getter(const void *tensor, Word **dims, Word *rank);

/* The operators that have been seen to do so. Only their later launches pay for asking. */
static const Hook *reshapers[MAX_RESHAPERS];
static atomic_int reshaper_count;

static bool is_reshaper(const Hook *hook) {
    for (int index = 0; index < reshaper_count; index++)
        if (reshapers[index] == hook) return true;
    return false;
}

static void add_reshaper(const Hook *hook) {
    pthread_mutex_lock(&lock);
    if (!is_reshaper(hook) && reshaper_count < MAX_RESHAPERS) {
        reshapers[reshaper_count] = hook;
        reshaper_count++;
    }
    pthread_mutex_unlock(&lock);
}

/* The program may have destroyed a descriptor since phase 1, or described another tensor with it. */
static bool is_as_planned(const Call *call, const Operand *operand) {
    pthread_mutex_lock(&lock);
    const Shadow *shadow = shadow_of(operand->handle, TENSOR);
    const Geometry *planned = geometry_of(call, operand);
    bool is_same = shadow && shadow->serial == operand->serial && !memcmp(shadow->words, planned, sizeof *planned) &&
                   !memcmp(shadow->words, planned, shadow->length * sizeof(Word));
    pthread_mutex_unlock(&lock);
    return is_same;
}

static void follow_operand(const Frame *frame, const Call *call, const Operand *operand) {
    Getter *get_shape = linked_function("aclGetViewShape", frame->target);
    Getter *get_storage = linked_function("aclGetStorageShape", frame->target);
    void (*delete_array)(void *) = linked_function("_ZdaPv", frame->target); /* the getters use C++'s new[] */
    const Geometry *was = geometry_of(call, operand);
    Word *shape = NULL, *storage = NULL, rank = 0, storage_rank = 0;
    if (!get_shape || !is_as_planned(call, operand) || get_shape(operand->handle, &shape, &rank)) return;
    if (rank != was->rank || memcmp(shape, shape_of(was), rank * sizeof(Word))) {
        if (get_storage) get_storage(operand->handle, &storage, &storage_rank);
        reshape_shadow(operand->handle, shape, rank, storage, storage_rank);
        add_reshaper(call->hook);
    }
    /* Other operators are asked once for each kept call, which is too little to be worth a foreign free. */
    if (delete_array && is_reshaper(call->hook)) {
        delete_array(shape);
        delete_array(storage);
    }
}

void follow_reshaping(const Frame *frame, const Call *call, bool is_first_launch) {
    if (!is_first_launch && !is_reshaper(call->hook)) return;
    for (size_t index = 0; index < call->operand_count; index++) follow_operand(frame, call, &call->operands[index]);
}
