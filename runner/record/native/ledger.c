/* The counts and the limits lie in a file that every process maps, so they outlive a crash, and a call that eight
   ranks make is read once. Slots are claimed without a lock, which a killed process would never release. */
#include "recorder.h"

/* spool.py has the same sizes and fields. */
enum { OPERATORS = 1 << 12, ENTRIES = 1 << 18 };
enum { PROBES = 256, COUNTED_CALLS = 1 << 14 };
enum State { SEEN, KEPT, READ };
typedef _Atomic uint64_t Count;

/* A distinct call, or a class of calls that are alike. */
struct Entry {
    Count key, count, state;
};

typedef struct {
    Count key, launches, unplanned_launches, calls, kept, read, has_uncounted_calls;
    char name[NAME_BYTES];
} Operator;

static struct {
    uint64_t call_limit, disk_limit, keeps_all_data;
    Count disk_used, entries_used, clock;
    Operator operators[OPERATORS];
    Entry entries[ENTRIES];
} *ledger;

static void open_ledger(void) { ledger = map_ledger(sizeof *ledger); }

bool is_recording(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_ledger);
    return ledger != NULL;
}

bool keeps_all_data(void) { return ledger->keeps_all_data; }

uint64_t next_tick(void) { return ++ledger->clock; }

/* The last quarter is for the early calls of operators that the program has yet to reach. */
bool reserve_disk(size_t size, bool is_early) {
    uint64_t limit = is_early ? ledger->disk_limit : ledger->disk_limit / 4 * 3;
    uint64_t used = atomic_fetch_add(&ledger->disk_used, size) + size;
    if (used <= limit) return true;
    ledger->disk_used -= size;
    return false;
}

/* A hash table whose slots each start with their key. The key 0 marks a free one. */
typedef struct {
    void *slots;
    size_t count, slot_size;
} Table;

static uint64_t nonzero(uint64_t hash) { return hash | 1; }

static Count *slot_at(Table table, uint64_t key, size_t probe) {
    size_t index = ((key >> 20) + probe) % table.count;
    return (Count *)((char *)table.slots + index * table.slot_size);
}

static void *find_slot(Table table, uint64_t key) {
    for (size_t probe = 0; probe < PROBES; probe++) {
        Count *slot = slot_at(table, key, probe);
        uint64_t held = *slot;
        if (held == key) return slot;
        if (!held) break;
    }
    return NULL;
}

static void *claim_slot(Table table, uint64_t key, bool *is_new) {
    for (size_t probe = 0; probe < PROBES; probe++) {
        Count *slot = slot_at(table, key, probe);
        uint64_t held = *slot;
        *is_new = !held && atomic_compare_exchange_strong(slot, &held, key);
        if (*is_new || held == key) return slot;
    }
    return NULL;
}

static Table entries(void) { return (Table){ledger->entries, ENTRIES, sizeof(Entry)}; }

static uint64_t name_key(const char *op) { return nonzero(mix_bytes(0, op, strlen(op))); }

static Operator *operator_named(const char *name) {
    static Operator beyond_the_table;
    bool is_new;
    Operator *op = claim_slot((Table){ledger->operators, OPERATORS, sizeof(Operator)}, name_key(name), &is_new);
    if (is_new) strncpy(op->name, name, NAME_BYTES - 1);
    return op ? op : &beyond_the_table;
}

uint64_t key_of(const Call *call) {
    return nonzero(mix_bytes(name_key(call->hook->op), call->words, call->length * sizeof(Word)));
}

void count_unplanned_launch(const char *name) {
    Operator *op = operator_named(name);
    op->launches++;
    op->unplanned_launches++;
}

static bool is_power_of_two(uint64_t number) { return __builtin_popcountll(number) == 1; }

/* How many distinct calls of the operator have had this hash, with this one. */
static uint64_t count_alike(const Operator *op, uint64_t hash) {
    bool is_new;
    Entry *entry = claim_slot(entries(), nonzero(mix(op->key, hash)), &is_new);
    if (is_new) ledger->entries_used++;
    return entry ? ++entry->count : 0;
}

/* More calls are kept than the limit allows, so that choice.py can choose when the program has ended. Each further
   round of `call_limit` calls asks more of a newcomer. */
enum Round { ANY_CALL, EVER_FEWER_OF_A_SIZE, NEW_SIZES, NEW_FAMILIES, FREQUENT_CALLS };

static uint64_t round_of(const Operator *op) { return op->kept / ledger->call_limit; }

static bool deserves_keeping(const Operator *op, const Call *call) {
    uint64_t round = round_of(op);
    if (round > NEW_FAMILIES) return false;
    uint64_t in_family = count_alike(op, call->family);
    if (round == NEW_FAMILIES) return in_family == 1;
    uint64_t of_its_size = count_alike(op, mix(call->family, call->size_class));
    if (round == NEW_SIZES) return of_its_size == 1;
    if (round == EVER_FEWER_OF_A_SIZE) return is_power_of_two(of_its_size);
    return true;
}

/* A call that was passed over, and has turned out to be a sixteenth of its operator's work. */
static bool has_become_frequent(const Operator *op, uint64_t launches) {
    return launches >= 16 && launches * 16 >= op->launches && round_of(op) <= FREQUENT_CALLS;
}

static bool advance(Entry *entry, enum State from, enum State to) {
    uint64_t expected = from;
    return atomic_compare_exchange_strong(&entry->state, &expected, to);
}

static void keep_call(Operator *op, Entry *entry, const Call *call) {
    if (!advance(entry, SEEN, KEPT)) return;
    bool is_early = op->kept++ < EARLY_CALLS;
    size_t size = call->length * sizeof(Word);
    char *content = zeroed(NAME_BYTES + size);
    strncpy(content, call->hook->op, NAME_BYTES - 1);
    memcpy(content + NAME_BYTES, call->words, size);
    /* A call that is not saved has no use for its contents. */
    if (!save_bytes(entry->key, "call", content, NAME_BYTES + size, is_early)) entry->state = READ;
    free(content);
}

/* NULL once there are too many distinct calls to count those that are not kept. */
static Entry *add_entry(Operator *op, const Call *call, uint64_t key) {
    bool is_wanted = deserves_keeping(op, call);
    bool has_room = op->calls < COUNTED_CALLS && ledger->entries_used < ENTRIES / 2;
    bool is_new = false;
    Entry *entry = NULL;
    if (is_wanted || has_room) entry = claim_slot(entries(), key, &is_new);
    if (!entry) {
        op->has_uncounted_calls = true;
        return NULL;
    }
    if (is_new) {
        op->calls++;
        ledger->entries_used++;
    }
    if (is_wanted) keep_call(op, entry, call);
    return entry;
}

Entry *enter_call(const Call *call, bool is_launched) {
    Operator *op = operator_named(call->hook->op);
    uint64_t key = key_of(call);
    if (is_launched) op->launches++;
    Entry *entry = find_slot(entries(), key);
    if (!entry) entry = add_entry(op, call, key);
    if (!entry) return NULL;
    if (is_launched) entry->count++;
    if (entry->state == SEEN && has_become_frequent(op, entry->count)) keep_call(op, entry, call);
    return entry->state == KEPT ? entry : NULL;
}

int claim_reading(Entry *entry, const Call *call) {
    if (!advance(entry, KEPT, READ)) return 0;
    return ++operator_named(call->hook->op)->read;
}
