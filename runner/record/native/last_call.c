/* Each process keeps its latest calls in a mapped file, which outlives any crash with no signal handler of ours. */
#include "recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

/* spool.py has the same sizes and fields. */
enum { LAST_WORDS = 2048 };

typedef struct {
    Word tick, threads_inside, status, key, length;
    char op[NAME_BYTES];
    Word words[LAST_WORDS];
} Latest;

typedef struct {
    Word pid, has_exited;
    Latest latest[PHASES];
} Process;

static Process *process;

static void open_process(void) {
    static Process unsaved;
    process = map_new_file("process", sizeof(Process));
    if (!process) process = &unsaved;
    process->pid = getpid();
}

void forget_process(void) { process = NULL; }

void begin_phase(enum Phase phase, const Call *call) {
    pthread_mutex_lock(&lock);
    if (!process) open_process();
    Latest *latest = &process->latest[phase];
    /* The length is 0 while the words are incomplete, and stays so for a call that is too long. */
    latest->length = 0;
    atomic_signal_fence(memory_order_seq_cst);
    latest->tick = next_tick();
    latest->threads_inside++;
    latest->status = 0;
    latest->key = call->length ? key_of(call) : 0;
    strncpy(latest->op, call->hook->op, NAME_BYTES - 1);
    if (call->length && call->length <= LAST_WORDS) {
        memcpy(latest->words, call->words, call->length * sizeof(Word));
        atomic_signal_fence(memory_order_seq_cst);
        latest->length = call->length;
    }
    pthread_mutex_unlock(&lock);
}

void end_phase(enum Phase phase, Word status) {
    pthread_mutex_lock(&lock);
    if (process) {
        process->latest[phase].threads_inside--;
        process->latest[phase].status = (int32_t)status;
    }
    pthread_mutex_unlock(&lock);
}

/* A child of vfork shares its parent's memory, hence the look at the pid. */
__attribute__((destructor)) static void note_exit(void) {
    if (process && process->pid == getpid()) process->has_exited = true;
}

/* Python's forked workers leave this way, and that is no crash. */
PUBLIC void _exit(int status) {
    note_exit();
    for (;;) syscall(SYS_exit_group, status);
}

PUBLIC void _Exit(int status) { _exit(status); }
