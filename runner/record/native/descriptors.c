/* The shadows of tensors, scalars, arrays and lists. Each handler reads its function's arguments by position. */
#include "recorder.h"

#include <search.h>

static void *shadows;

static Shadow *any_shadow_of(const void *handle) {
    Shadow **found = tfind(&handle, &shadows, compare_addresses);
    return found ? *found : NULL;
}

Shadow *shadow_of(const void *handle, enum Kind kind) {
    Shadow *shadow = any_shadow_of(handle);
    return shadow && shadow->kind == kind ? shadow : NULL;
}

/* By aclDataType; 0 for one that is not known. */
int element_bits(Word dtype) {
    static const uint8_t BITS[] = {
        [0] = 32,  [1] = 16,  [2] = 8,  [3] = 32,  [4] = 8,    [6] = 16,  [7] = 16, [8] = 32, [9] = 64,
        [10] = 64, [11] = 64, [12] = 8, [16] = 64, [17] = 128, [27] = 16, [29] = 4, [30] = 1, [33] = 32,
        [34] = 8,  [35] = 8,  [36] = 8, [37] = 8,  [38] = 8,   [39] = 8,  [40] = 4, [41] = 4, [42] = 4,
    };
    return (uint64_t)dtype < sizeof BITS ? BITS[dtype] : 0;
}

Word storage_elements(const Geometry *geometry) {
    Word elements = 1;
    for (Word axis = 0; axis < geometry->storage_rank; axis++) elements *= storage_of(geometry)[axis];
    return elements;
}

static Shadow *new_shadow(Word handle, enum Kind kind, size_t length) {
    Shadow *shadow = zeroed(sizeof(Shadow) + length * sizeof(Word));
    shadow->handle = (void *)handle;
    shadow->kind = kind;
    shadow->length = length;
    return shadow;
}

/* Under the lock. It replaces any other of its handle. */
static void insert(Shadow *shadow) {
    Shadow **place = tsearch(shadow, &shadows, compare_addresses);
    if (!place) abort();
    if (*place != shadow) free(*place);
    *place = shadow;
}

static void keep(Shadow *shadow) {
    static uint64_t serial;
    pthread_mutex_lock(&lock);
    shadow->serial = ++serial;
    insert(shadow);
    pthread_mutex_unlock(&lock);
}

typedef struct {
    const Word *shape, *strides, *storage;
    Word rank, storage_rank, dtype, offset, format;
    char *address;
} Description;

/* From the nine arguments of aclCreateTensor. */
static Description description_in(const Word *arguments) {
    Description given = {
        .shape = (Word *)arguments[0],   .rank = arguments[1],         .dtype = (int32_t)arguments[2],
        .strides = (Word *)arguments[3], .offset = arguments[4],       .format = (int32_t)arguments[5],
        .storage = (Word *)arguments[6], .storage_rank = arguments[7], .address = (char *)arguments[8],
    };
    if (!given.shape) given.rank = 0;
    if (!given.storage) given.storage_rank = 0;
    return given;
}

static Shadow *tensor_shadow(Word handle, Description given) {
    Shadow *shadow = new_shadow(handle, TENSOR, words_for(sizeof(Geometry)) + 2 * given.rank + given.storage_rank);
    shadow->address = given.address;
    Geometry *geometry = (Geometry *)shadow->words;
    *geometry = (Geometry){given.dtype, given.format, given.offset, given.rank, given.storage_rank};
    Word *shape = geometry->dims, *strides = shape + given.rank, *storage = strides + given.rank;
    Word row_major = 1;
    for (Word axis = given.rank - 1; axis >= 0; axis--) {
        shape[axis] = given.shape[axis];
        strides[axis] = given.strides ? given.strides[axis] : row_major;
        row_major *= shape[axis];
    }
    for (Word axis = 0; axis < given.storage_rank; axis++) storage[axis] = given.storage[axis];
    return shadow;
}

Word create_tensor(Frame *frame) {
    Word handle = forward(frame);
    if (handle) keep(tensor_shadow(handle, description_in(frame->words)));
    return handle;
}

/* Under the lock. As aclInitTensor does, this leaves the shapes and the address as they were where none are given. */
static void redescribe(const Shadow *old, Description given) {
    const Geometry *was = (const Geometry *)old->words;
    if (!given.rank) {
        given.shape = shape_of(was);
        given.strides = strides_of(was);
        given.rank = was->rank;
    }
    if (!given.storage_rank) {
        given.storage = storage_of(was);
        given.storage_rank = was->storage_rank;
    }
    if (!given.address) given.address = old->address;
    Shadow *shadow = tensor_shadow((Word)old->handle, given);
    shadow->serial = old->serial;
    insert(shadow);
}

/* (tensor, the arguments of aclCreateTensor) */
Word init_tensor(Frame *frame) {
    Word status = forward(frame);
    pthread_mutex_lock(&lock);
    const Shadow *old = shadow_of((void *)frame->words[0], TENSOR);
    if (old && !failed(status)) redescribe(old, description_in(frame->words + 1));
    pthread_mutex_unlock(&lock);
    return status;
}

void reshape_shadow(const void *handle, const Word *shape, Word rank, const Word *storage, Word storage_rank) {
    pthread_mutex_lock(&lock);
    const Shadow *old = shadow_of(handle, TENSOR);
    if (old) {
        const Geometry *was = (const Geometry *)old->words;
        redescribe(old, (Description){.shape = shape, .rank = rank, .storage = storage, .storage_rank = storage_rank,
                                      .dtype = was->dtype, .offset = was->offset, .format = was->format});
    }
    pthread_mutex_unlock(&lock);
}

/* (value, dtype) */
Word create_scalar(Frame *frame) {
    enum { VALUE_WORDS = 2 };
    Word handle = forward(frame);
    if (!handle || !frame->words[0]) return handle;
    Word dtype = (int32_t)frame->words[1];
    Shadow *shadow = new_shadow(handle, SCALAR, 1 + VALUE_WORDS);
    shadow->words[0] = dtype;
    memcpy(shadow->words + 1, (void *)frame->words[0], (element_bits(dtype) + 7) / 8);
    keep(shadow);
    return handle;
}

/* (items, count) */
static Word create_sequence(Frame *frame, enum Kind kind, size_t item_size) {
    Word handle = forward(frame);
    if (!handle) return handle;
    const void *items = (void *)frame->words[0];
    Word count = items ? frame->words[1] : 0;
    Shadow *shadow = new_shadow(handle, kind, 1 + words_for(count * item_size));
    shadow->words[0] = count;
    if (count) memcpy(shadow->words + 1, items, count * item_size);
    keep(shadow);
    return handle;
}

Word create_ints(Frame *frame) { return create_sequence(frame, INT_ARRAY, sizeof(int64_t)); }
Word create_floats(Frame *frame) { return create_sequence(frame, FLOAT_ARRAY, sizeof(float)); }
Word create_bools(Frame *frame) { return create_sequence(frame, BOOL_ARRAY, sizeof(bool)); }
Word create_tensors(Frame *frame) { return create_sequence(frame, TENSOR_LIST, sizeof(void *)); }
Word create_scalars(Frame *frame) { return create_sequence(frame, SCALAR_LIST, sizeof(void *)); }

/* A list takes its members with it. */
static void forget(const void *handle) {
    Shadow *shadow = any_shadow_of(handle);
    if (!shadow) return;
    tdelete(shadow, &shadows, compare_addresses);
    if (shadow->kind == TENSOR_LIST || shadow->kind == SCALAR_LIST)
        for (size_t member = 1; member < shadow->length; member++) forget((void *)shadow->words[member]);
    free(shadow);
}

/* Ours goes first: once CANN has freed its own, another thread may be given the same address. */
Word destroy(Frame *frame) {
    pthread_mutex_lock(&lock);
    forget((void *)frame->words[0]);
    pthread_mutex_unlock(&lock);
    return forward(frame);
}

static Word readdress(Frame *frame, Word executor, Word tensor, Word address) {
    Word status = forward(frame);
    if (failed(status)) return status;
    pthread_mutex_lock(&lock);
    Shadow *shadow = shadow_of((void *)tensor, TENSOR);
    if (shadow) shadow->address = (char *)address;
    note_new_address((void *)executor);
    pthread_mutex_unlock(&lock);
    return status;
}

/* (tensor, address) */
Word set_raw_address(Frame *frame) { return readdress(frame, 0, frame->words[0], frame->words[1]); }

/* (executor, index, tensor, address) */
Word set_address(Frame *frame) { return readdress(frame, frame->words[0], frame->words[2], frame->words[3]); }

/* (executor, index, member, list, address) */
Word set_member_address(Frame *frame) {
    uint64_t member = frame->words[2];
    Word tensor = 0;
    pthread_mutex_lock(&lock);
    const Shadow *list = shadow_of((void *)frame->words[3], TENSOR_LIST);
    if (list && member < list->length - 1) tensor = list->words[1 + member];
    pthread_mutex_unlock(&lock);
    return readdress(frame, frame->words[0], tensor, frame->words[4]);
}
