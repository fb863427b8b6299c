/* The library that `opconform record` preloads. It leaves words in a spool folder, and spool.py reads them.

   environment.c       how the library gets into every process
   stubs.c, lookup.c   how a call gets here, and on to CANN
   descriptors.c       what the program's tensors, scalars and arrays are
   calls.c             an operator's two phases; arguments.c turns the first into words
   ledger.c            the counts, and which calls are kept
   contents.c          what a kept call's tensors hold; streams.c waits for them, and views.c reads them
   files.c, last_call.c   the spool */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PUBLIC __attribute__((visibility("default")))

typedef int64_t Word;
enum { NAME_BYTES = 128 };

static inline size_t words_for(size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); }

/* CANN's statuses have 32 bits, and the rest of their register is arbitrary. */
static inline bool failed(Word status) { return (int32_t)status != 0; }

static inline uint64_t mix(uint64_t hash, Word word) {
    hash = (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15u + 1;
    return hash ^ (hash >> 29);
}

static inline uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
    const char *next = bytes;
    Word word;
    while (size >= sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = mix(hash, word);
        next += sizeof word;
        size -= sizeof word;
    }
    word = 0;
    memcpy(&word, next, size);
    return mix(hash, word);
}

static inline void *resized(void *memory, size_t size) {
    memory = realloc(memory, MAX(size, 1));
    if (!memory) abort();
    return memory;
}

static inline void *zeroed(size_t size) { return memset(resized(NULL, size), 0, size); }

/* NULL unless `text` starts so. Not strncmp: sanitizers call dlsym and getenv before the C library can be used. */
static inline const char *after_prefix(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix) return NULL;
    return text;
}

/* For a search tree of structures that start with the address by which they are found. */
static inline int compare_addresses(const void *a, const void *b) {
    const void *left = *(const void *const *)a, *right = *(const void *const *)b;
    if (left == right) return 0;
    return (uintptr_t)left < (uintptr_t)right ? -1 : 1;
}

/* stubs.c */

#if defined(__x86_64__)
enum { WORD_REGISTERS = 6 };
#elif defined(__aarch64__)
enum { WORD_REGISTERS = 8 };
#else
#error "CANN runs on x86_64 and aarch64 only"
#endif
enum { REAL_REGISTERS = 8, FRAME_WORDS = 80 };

/* A call of one of CANN's functions, as the processor made it. */
typedef struct Frame Frame;
typedef Word Handler(Frame *);

/* A function that is intercepted. hooks.py lists them. */
typedef struct {
    const char *name;
    Handler *handle;
    const char *op;           /* under which its launches are counted */
    const char *kinds, *uses; /* a letter for each parameter of phase 1 */
} Hook;

struct Frame {
    const Hook *hook;
    void *target;            /* CANN's function */
    Word words[FRAME_WORDS]; /* the integer registers, then the stack */
    double reals[REAL_REGISTERS];
};

extern pthread_mutex_t lock; /* never held during a call of CANN */
Word forward(const Frame *frame);
const Hook *hook_named(const char *name);
bool is_stub(const void *address);
void *stub_for(Hook hook, void *target);

/* lookup.c */

/* CANN's function of that name, as code at the address `caller` would reach it; NULL if there is none. */
void *linked_function(const char *name, const void *caller);
void *linked_target(const Hook *hook, const void *caller);

/* descriptors.c */

enum Kind { /* hooks.py has the same letters; a digit is an integer of so many bytes */
    TENSOR = 'T', TENSOR_LIST = 't', SCALAR = 'S', SCALAR_LIST = 's', INT_ARRAY = 'I', FLOAT_ARRAY = 'F',
    BOOL_ARRAY = 'B', STRING = 'C', FLOAT = 'f', DOUBLE = 'd',
};
enum Use { OUTPUT = 'o', INDEX = 'i', WEIGHT = 'w' }; /* what a parameter's name says of its tensor */

typedef struct {
    Word dtype, format, offset, rank, storage_rank;
    Word dims[]; /* the shape, the strides, the storage's shape */
} Geometry;

static inline const Word *shape_of(const Geometry *geometry) { return geometry->dims; }
static inline const Word *strides_of(const Geometry *geometry) { return geometry->dims + geometry->rank; }
static inline const Word *storage_of(const Geometry *geometry) { return geometry->dims + 2 * geometry->rank; }

/* CANN has no getters for the values of scalars and arrays, so each descriptor has a shadow. */
typedef struct {
    const void *handle;
    uint64_t serial; /* tells it from a later one at the same address */
    enum Kind kind;
    char *address; /* of a tensor's storage */
    size_t length;
    Word words[]; /* a Geometry; a dtype and a value; or a count, and the items or the handles of the members */
} Shadow;

Shadow *shadow_of(const void *handle, enum Kind kind); /* under the lock */
void reshape_shadow(const void *handle, const Word *shape, Word rank, const Word *storage, Word storage_rank);
int element_bits(Word dtype);
Word storage_elements(const Geometry *geometry);
Handler create_tensor, init_tensor, create_scalar, create_ints, create_floats, create_bools, create_tensors,
    create_scalars, destroy, set_raw_address, set_address, set_member_address;

/* arguments.c */

/* A tensor of a call, or a member of one of its lists. */
typedef struct {
    const void *handle;
    uint64_t serial;
    char *address;
    enum Use use;
    size_t geometry; /* where it starts in the call's words */
} Operand;

typedef struct {
    const void *executor;
    const Hook *hook;
    bool is_repeatable, is_readdressed;
    uint64_t family, size_class; /* hashes that calls share if they differ only in sizes, or only a little */
    size_t length, capacity, operand_count;
    Word *words; /* the arguments, then each operand's Place, then the status of phase 1 */
    Operand *operands;
} Call;

static inline const Geometry *geometry_of(const Call *call, const Operand *operand) {
    return (const Geometry *)(call->words + operand->geometry);
}

/* Gives where phase 1 is to put the executor. */
const void **read_arguments(Call *call, const Frame *frame);
void place_operands(Call *call);
void set_status(Call *call, Word status);

/* calls.c */

void note_new_address(const void *executor); /* under the lock */
Handler plan, launch, count_only, make_repeatable, destroy_executor, refuse_cache;

/* reshaping.c */

void follow_reshaping(const Frame *frame, const Call *call, bool is_first_launch);

/* ledger.c */

typedef struct Entry Entry;
enum { EARLY_CALLS = 4 }; /* of each operator: they are read whole, and a part of the disk is kept for them */

bool is_recording(void);
bool keeps_all_data(void);
uint64_t next_tick(void);
bool reserve_disk(size_t size, bool is_early);
uint64_t key_of(const Call *call);
void count_unplanned_launch(const char *op);
Entry *enter_call(const Call *call, bool is_launched); /* NULL unless the call is kept, and yet to be read */
int claim_reading(Entry *entry, const Call *call);     /* 0, or which of its operator's calls this is to be read */

/* environment.c */

const char *spool_folder(void);

/* files.c */

typedef bool Writer(int file, const void *source);
void *map_ledger(size_t size);
void *map_new_file(const char *stem, size_t size);
bool write_all(int file, const void *bytes, size_t size);
/* `write` is not called if the file is there already, or would pass the limit on disk. */
bool save(uint64_t key, const char *suffix, size_t size, bool is_early, Writer *write, const void *source);
bool save_bytes(uint64_t key, const char *suffix, const void *bytes, size_t size, bool is_early);

/* last_call.c */

enum Phase { PLANNING, LAUNCHING, PHASES };
void begin_phase(enum Phase phase, const Call *call);
void end_phase(enum Phase phase, Word status);
void forget_process(void);

/* streams.c */

bool is_capturing(void);
bool wait_for_launches(const Frame *launch);
Handler begin_capture, end_capture, wait_for_stream, wait_for_device;

/* views.c */

enum { BLOCK_BYTES = 1 << 18, MAX_RANK = 32 };
typedef int32_t Copy(void *to, size_t room, const void *from, size_t size, int32_t direction); /* aclrtMemcpy */

/* A tensor's elements in the order of its strides, the largest first, without those that a stride of 0 repeats. */
typedef struct {
    Copy *copy;
    const char *first, *end;
    Word width, count, rank;
    Word extents[MAX_RANK], steps[MAX_RANK]; /* the steps are in bytes */
} View;

View view_of(const Geometry *geometry, const char *address, Copy *copy);
bool read_elements(const View *view, Word index, Word count, char *out); /* at most a block */

/* contents.c */

Word launch_and_read(Frame *frame, const Call *call, Entry *entry);
