/* Phase 1 describes a call, which waits with its executor. Phase 2, maybe on another thread, counts it. */
#include "recorder.h"

#include <search.h>

static void *planned; /* the calls, by executor */

static Call *call_of(const void *executor) {
    Call **found = tfind(&executor, &planned, compare_addresses);
    return found ? *found : NULL;
}

static Call *take_call(const void *executor) {
    Call *call = call_of(executor);
    if (call) tdelete(call, &planned, compare_addresses);
    return call;
}

static void free_call(Call *call) {
    if (!call) return;
    free(call->words);
    free(call->operands);
    free(call);
}

static Word forward_in_phase(Frame *frame, enum Phase phase, const Call *call) {
    begin_phase(phase, call);
    Word status = forward(frame);
    end_phase(phase, status);
    return status;
}

Word plan(Frame *frame) {
    Call *call = zeroed(sizeof *call);
    call->hook = frame->hook;
    const void **executor = read_arguments(call, frame);
    Word status = forward_in_phase(frame, PLANNING, call);
    if (failed(status) || !executor) {
        set_status(call, status);
        enter_call(call, false);
        free_call(call);
        return status;
    }
    call->executor = *executor;
    pthread_mutex_lock(&lock);
    free_call(take_call(call->executor));
    tsearch(call, &planned, compare_addresses);
    pthread_mutex_unlock(&lock);
    return status;
}

static void follow_addresses(Call *call) {
    for (size_t index = 0; index < call->operand_count; index++) {
        Operand *operand = &call->operands[index];
        const Shadow *shadow = shadow_of(operand->handle, TENSOR);
        if (shadow && shadow->serial == operand->serial) operand->address = shadow->address;
    }
    place_operands(call);
}

/* (workspace, size, executor, stream) */
Word launch(Frame *frame) {
    pthread_mutex_lock(&lock);
    Call *call = call_of((void *)frame->words[2]);
    bool is_used_up = call && !call->is_repeatable;
    if (call && (call->is_repeatable || call->is_readdressed)) follow_addresses(call);
    /* Before CANN frees the executor, whose address another thread may then be given. */
    if (is_used_up) take_call(call->executor);
    pthread_mutex_unlock(&lock);
    if (!call) return count_only(frame);

    begin_phase(LAUNCHING, call);
    Entry *unread = enter_call(call, true);
    Word status = unread ? launch_and_read(frame, call, unread) : forward(frame);
    end_phase(LAUNCHING, status);
    if (!failed(status)) follow_reshaping(frame, call, unread && !is_capturing());
    if (is_used_up) free_call(call);
    return status;
}

/* For a launch whose arguments are not known. */
Word count_only(Frame *frame) {
    count_unplanned_launch(frame->hook->op);
    return forward_in_phase(frame, LAUNCHING, &(Call){.hook = frame->hook});
}

void note_new_address(const void *executor) {
    Call *call = call_of(executor);
    if (call) call->is_readdressed = true;
}

/* (executor) */
Word make_repeatable(Frame *frame) {
    Word status = forward(frame);
    pthread_mutex_lock(&lock);
    Call *call = call_of((void *)frame->words[0]);
    if (call && !failed(status)) call->is_repeatable = true;
    pthread_mutex_unlock(&lock);
    return status;
}

/* (executor) */
Word destroy_executor(Frame *frame) {
    pthread_mutex_lock(&lock);
    free_call(take_call((void *)frame->words[0]));
    pthread_mutex_unlock(&lock);
    return forward(frame);
}

/* torch_npu's cache of executors would skip phase 1, and its key does not say which arguments share memory. Told that
   there is none, it calls phase 1 each time, where CANN's own cache serves it. */
Word refuse_cache(Frame *frame) { return false; }
