/* A tensor holds its values only once the stream has reached the launch. This waits for that, unseen by the program. */
#include "recorder.h"

enum { WAIT_MILLISECONDS = 60000, STREAM_TIMED_OUT = 507046, MAX_DEBTS = 16 };

/* While any stream is being captured into a graph, waiting and copying would fail, and may spoil the graph. */
static atomic_int captures;

bool is_capturing(void) { return captures > 0; }

Word begin_capture(Frame *frame) {
    captures++;
    Word status = forward(frame);
    if (failed(status)) captures--;
    return status;
}

Word end_capture(Frame *frame) {
    Word status = forward(frame);
    if (captures > 0) captures--;
    return status;
}

/* A stream reports a kernel's fault once. Where it reported one to us, the program's next wait gets it. */
typedef struct {
    Word stream, status;
} Debt;

static Debt debts[MAX_DEBTS];

static void owe(Word stream, Word status) {
    pthread_mutex_lock(&lock);
    for (Debt *debt = debts; debt < debts + MAX_DEBTS; debt++) {
        if (debt->status && debt->stream != stream) continue;
        *debt = (Debt){stream, status};
        break;
    }
    pthread_mutex_unlock(&lock);
}

static Word wait_and_repay(Frame *frame, bool for_every_stream) {
    Word status = forward(frame);
    pthread_mutex_lock(&lock);
    for (Debt *debt = debts; debt < debts + MAX_DEBTS; debt++) {
        bool is_due = for_every_stream || debt->stream == frame->words[0];
        if (!debt->status || !is_due) continue;
        if (!failed(status)) status = debt->status;
        debt->status = 0;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* (stream, ...) */
Word wait_for_stream(Frame *frame) { return wait_and_repay(frame, false); }
Word wait_for_device(Frame *frame) { return wait_and_repay(frame, true); }

/* With a time limit where there is one, since the stream may be waiting for what this thread has yet to do. */
bool wait_for_launches(const Frame *launch) {
    Word stream = launch->words[3];
    int32_t (*wait_a_while)(Word, int32_t) = linked_function("aclrtSynchronizeStreamWithTimeout", launch->target);
    int32_t (*wait)(Word) = linked_function("aclrtSynchronizeStream", launch->target);
    if (!wait_a_while && !wait) return false;
    int32_t status = wait_a_while ? wait_a_while(stream, WAIT_MILLISECONDS) : wait(stream);
    if (status && status != STREAM_TIMED_OUT) owe(stream, status);
    return status == 0;
}
