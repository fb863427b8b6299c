/* Turns the arguments of phase 1 into words, which hold no address. Equal words are the same call. calls.py reads them. */
#include "recorder.h"

enum Pointer { UNSEEN = -1, NULL_POINTER, PRESENT }; /* the word before each argument that is a pointer */

/* Operands are named by their number in the call. */
typedef struct {
    Word same_as; /* the first that is the very same descriptor */
    Word leader;  /* the lowest in memory of a run of overlapping storages that this one is in */
    Word at;      /* bytes from the leader's storage to this one's */
} Place;

static void add_bytes(Call *call, const void *bytes, size_t size) {
    size_t count = words_for(size);
    if (call->length + count > call->capacity) {
        call->capacity = 2 * call->length + count + 64;
        call->words = resized(call->words, call->capacity * sizeof(Word));
    }
    if (count) call->words[call->length + count - 1] = 0;
    memcpy(call->words + call->length, bytes, size);
    call->length += count;
}

static void add_word(Call *call, Word word) { add_bytes(call, &word, sizeof word); }

static void add_pointer(Call *call, enum Pointer state) {
    add_word(call, state);
    call->family = mix(call->family, state);
}

static int bit_length(Word number) { return 64 - __builtin_clzll(llabs(number) | 1); }

static void classify_tensor(Call *call, const Geometry *geometry) {
    Word count = 1;
    bool is_row_major = true;
    for (Word axis = geometry->rank - 1; axis >= 0; axis--) {
        if (shape_of(geometry)[axis] != 1 && strides_of(geometry)[axis] != count) is_row_major = false;
        count *= shape_of(geometry)[axis];
    }
    Word traits[] = {geometry->dtype, geometry->format, geometry->rank, is_row_major};
    call->family = mix_bytes(call->family, traits, sizeof traits);
    call->size_class = mix(call->size_class, bit_length(count));
}

static void add_operand(Call *call, const Shadow *shadow, enum Use use) {
    call->operands = resized(call->operands, (call->operand_count + 1) * sizeof(Operand));
    call->operands[call->operand_count++] = (Operand){shadow->handle, shadow->serial, shadow->address, use, call->length};
    classify_tensor(call, (const Geometry *)shadow->words);
}

static void add_descriptor(Call *call, const void *handle, enum Kind kind, enum Use use) {
    const Shadow *shadow = shadow_of(handle, kind);
    if (!shadow) {
        add_pointer(call, handle ? UNSEEN : NULL_POINTER);
        return;
    }
    add_pointer(call, PRESENT);
    if (kind == TENSOR_LIST || kind == SCALAR_LIST) {
        add_word(call, shadow->words[0]);
        for (size_t member = 1; member < shadow->length; member++)
            add_descriptor(call, (void *)shadow->words[member], kind == TENSOR_LIST ? TENSOR : SCALAR, use);
        return;
    }
    if (kind == TENSOR) add_operand(call, shadow, use);
    add_bytes(call, shadow->words, shadow->length * sizeof(Word));
}

static void add_text(Call *call, const char *text) {
    add_pointer(call, text ? PRESENT : NULL_POINTER);
    if (!text) return;
    size_t size = strlen(text);
    add_word(call, size);
    add_bytes(call, text, size);
    call->family = mix_bytes(call->family, text, size);
}

/* Only the low bytes of a register belong to a narrow argument. One of a single byte is a switch. */
static void add_number(Call *call, Word bits, size_t size) {
    add_bytes(call, &bits, size);
    Word number = call->words[call->length - 1];
    if (size == 1) call->family = mix(call->family, number);
    call->size_class = mix(call->size_class, bit_length(number));
}

/* Both ABIs fill the registers of each class in turn, and put the rest on the stack in the order of the parameters. */
typedef struct {
    const Frame *frame;
    int words, reals, stacked; /* how many have been taken */
} Arguments;

static Word next_stacked(Arguments *taken) { return taken->frame->words[WORD_REGISTERS + taken->stacked++]; }

static Word next_word(Arguments *taken) {
    if (taken->words == WORD_REGISTERS) return next_stacked(taken);
    return taken->frame->words[taken->words++];
}

static Word next_real(Arguments *taken) {
    if (taken->reals == REAL_REGISTERS) return next_stacked(taken);
    Word bits;
    memcpy(&bits, &taken->frame->reals[taken->reals++], sizeof bits);
    return bits;
}

static void add_argument(Call *call, Arguments *taken, char kind, char use) {
    if (kind == FLOAT) add_number(call, next_real(taken), sizeof(float));
    else if (kind == DOUBLE) add_number(call, next_real(taken), sizeof(double));
    else if (kind >= '1' && kind <= '8') add_number(call, next_word(taken), kind - '0');
    else if (kind == STRING) add_text(call, (char *)next_word(taken));
    else add_descriptor(call, (void *)next_word(taken), kind, use);
}

const void **read_arguments(Call *call, const Frame *frame) {
    Arguments taken = {frame};
    pthread_mutex_lock(&lock);
    for (size_t index = 0; call->hook->kinds[index]; index++)
        add_argument(call, &taken, call->hook->kinds[index], call->hook->uses[index]);
    pthread_mutex_unlock(&lock);
    for (size_t index = 0; index < call->operand_count; index++) add_bytes(call, &(Place){0}, sizeof(Place));
    add_word(call, 0); /* the status */
    place_operands(call);
    next_word(&taken); /* where to put the workspace's size */
    return (const void **)next_word(&taken);
}

void set_status(Call *call, Word status) { call->words[call->length - 1] = (int32_t)status; }

/* Some callers declare less storage than the view reaches. An empty tensor has no memory to share. */
static Word storage_bytes(const Geometry *geometry) {
    Word reached = geometry->offset + 1;
    for (Word axis = 0; axis < geometry->rank; axis++) {
        if (shape_of(geometry)[axis] <= 0) return 0;
        reached += (shape_of(geometry)[axis] - 1) * MAX(strides_of(geometry)[axis], 0);
    }
    return (MAX(storage_elements(geometry), reached) * element_bits(geometry->dtype) + 7) / 8;
}

typedef struct {
    const char *start, *end;
    size_t operand;
} Extent;

static int compare_extents(const void *a, const void *b) {
    const Extent *left = a, *right = b;
    if (left->start != right->start) return left->start < right->start ? -1 : 1;
    return left->operand < right->operand ? -1 : 1;
}

static Extent *sorted_extents(const Call *call) {
    Extent *extents = zeroed(call->operand_count * sizeof(Extent));
    for (size_t index = 0; index < call->operand_count; index++) {
        const Operand *operand = &call->operands[index];
        Word size = storage_bytes(geometry_of(call, operand));
        extents[index].operand = index;
        if (operand->address && size > 0) {
            extents[index].start = operand->address;
            extents[index].end = operand->address + size;
        }
    }
    qsort(extents, call->operand_count, sizeof(Extent), compare_extents);
    return extents;
}

static size_t first_with_handle(const Call *call, size_t operand) {
    size_t first = 0;
    while (call->operands[first].handle != call->operands[operand].handle) first++;
    return first;
}

void place_operands(Call *call) {
    Word *status = call->words + call->length - 1;
    Place *places = (Place *)status - call->operand_count;
    Extent *extents = sorted_extents(call);
    Extent run = {0};
    for (size_t index = 0; index < call->operand_count; index++) {
        Extent extent = extents[index];
        if (extent.start >= run.end) run = extent;
        run.end = MAX(run.end, extent.end);
        places[extent.operand] = (Place){first_with_handle(call, extent.operand), run.operand, extent.start - run.start};
    }
    free(extents);
}
