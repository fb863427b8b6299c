/* Streams and events. Queued work runs only when something waits for it. */
#include "sim.h"

#include <time.h>
#include <unistd.h>

typedef struct Task {
    Request request; /* a kernel, unless `event` is set */
    aclrtEvent event;
    struct Task *next;
} Task;

typedef struct Stream {
    Device *device;
    bool saturate;
    int64_t clock; /* nanoseconds spent in kernels */
    Task *first, *last;
    struct Stream *next;
} Stream;

typedef struct {
    aclrtStream stream;
    bool reached;
    int64_t time;
} Event;

static Stream *streams;

static aclError not_a(const char *what) { return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "not a live %s", what); }

aclError aclrtCreateStream(aclrtStream *handle) {
    LOCKED;
    if (!handle) return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
    if (!sim_device()) return sim_no_device();
    Stream *stream = sim_allocate(sizeof *stream);
    *stream = (Stream){sim_device(), sim_device()->overflow == ACL_RT_OVERFLOW_MODE_SATURATION, .next = streams};
    *handle = sim_new_handle(STREAM, streams = stream);
    return ACL_SUCCESS;
}

aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flag) {
    return (void)priority, (void)flag, aclrtCreateStream(stream);
}

/* Null is the default stream of the current device. */
static aclError find_stream(aclrtStream handle, Stream **stream) {
    LOCKED;
    Device *device = sim_device();
    if (!device) return sim_no_device();
    if (!handle && !device->default_stream) aclrtCreateStream(&device->default_stream);
    if (!(*stream = sim_body(handle ? handle : device->default_stream, STREAM))) return not_a("stream");
    if ((*stream)->device != device) return sim_fail(ACL_ERROR_RT_STREAM_CONTEXT, "the stream is of another context");
    return ACL_SUCCESS;
}

static Task *append(Stream *stream) {
    Task *task = sim_allocate(sizeof *task);
    if (stream->first) stream->last->next = task;
    else stream->first = task;
    return stream->last = task;
}

static void drop_first(Stream *stream) {
    Task *task = stream->first;
    stream->first = task->next;
    free(task->request.text), free(task->request.addresses), free(task);
}

static Reply run_kernel(Stream *stream, const Request *request, int64_t **shapes) {
    Device *device = stream->device;
    Reply reply = {0};
    if (device->sick)
        reply.status = sim_fail(ACL_ERROR_RT_HBM_MULTI_BIT_ECC_ERROR, "multi-bit ECC error on card %d", device->physical);
    else
        reply = sim_ask("run", request, device, stream->saturate, shapes);
    sim_count_launch(reply.nanoseconds);
    stream->clock += reply.nanoseconds;
    device->hung = reply.action == HANG;
    device->poisoned = (aclError)reply.status;
    return reply;
}

static void run_queue(Stream *stream) {
    LOCKED;
    for (; stream->first && !stream->device->hung; drop_first(stream)) {
        Event *event = sim_body(stream->first->event, EVENT);
        if (event) event->reached = true, event->time = stream->clock;
        else if (!stream->first->event && !stream->device->poisoned) run_kernel(stream, &stream->first->request, NULL);
    }
}

/* Called without the lock, so that other threads go on while this one hangs. */
static aclError outcome(const Device *device, int32_t timeout) {
    if (device->hung) {
        while (timeout < 0) pause();
        struct timespec left = {timeout / 1000, timeout % 1000 * 1000000L};
        while (nanosleep(&left, &left)) continue;
        return sim_fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the stream did not finish in %d ms", timeout);
    }
    return device->poisoned ? sim_poisoned(device) : ACL_SUCCESS;
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream handle, int32_t timeout) {
    Stream *stream;
    aclError status = find_stream(handle, &stream);
    if (status) return status;
    run_queue(stream);
    return outcome(stream->device, timeout);
}

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout) {
    Device *device = sim_device();
    if (!device) return sim_no_device();
    {
        LOCKED;
        for (Stream *stream = streams; stream; stream = stream->next)
            if (stream->device == device) run_queue(stream);
    }
    return outcome(device, timeout);
}

aclError aclrtSynchronizeStream(aclrtStream stream) { return aclrtSynchronizeStreamWithTimeout(stream, -1); }
aclError aclrtSynchronizeDevice(void) { return aclrtSynchronizeDeviceWithTimeout(-1); }

aclError sim_enqueue(aclrtStream handle, const Request *request) {
    LOCKED;
    Stream *stream;
    aclError status = find_stream(handle, &stream);
    if (status) return status;
    if (stream->device->poisoned) return sim_poisoned(stream->device);
    Request *copy = &append(stream)->request;
    *copy = *request;
    copy->text = strdup(request->text);
    copy->addresses = sim_copy(request->addresses, request->tensors * sizeof(void *));
    return ACL_SUCCESS;
}

/* For operators whose output shape depends on the data: their launch waits for the kernel. */
aclError sim_run_now(aclrtStream handle, const Request *request, int64_t **shapes, int64_t *shape_words) {
    Stream *stream;
    aclError status = aclrtSynchronizeStream(handle);
    if (status || (status = find_stream(handle, &stream))) return status;
    {
        LOCKED;
        *shape_words = run_kernel(stream, request, shapes).shape_words;
    }
    return outcome(stream->device, -1);
}

aclError aclrtDestroyStreamForce(aclrtStream handle) {
    LOCKED;
    Stream *stream = sim_release(handle, STREAM), **link = &streams;
    if (!stream) return not_a("stream");
    while (stream->first) drop_first(stream);
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    free(stream);
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream handle) {
    Stream *stream = sim_body(handle, STREAM);
    if (stream) run_queue(stream);
    if (stream && stream->device->hung) outcome(stream->device, -1);
    return aclrtDestroyStreamForce(handle);
}

void sim_close_default_stream(Device *device) {
    if (device->default_stream) aclrtDestroyStreamForce(device->default_stream);
    device->default_stream = NULL;
}

/* Every stream stops at a failure, and none reports overflow, so these two only check the stream. */
aclError aclrtSetStreamFailureMode(aclrtStream handle, uint64_t mode) {
    Stream *stream;
    return (void)mode, find_stream(handle, &stream);
}

aclError aclrtSetStreamOverflowSwitch(aclrtStream handle, uint32_t flag) {
    Stream *stream;
    return (void)flag, find_stream(handle, &stream);
}

aclError aclrtCreateEvent(aclrtEvent *event) {
    if (!event) return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
    if (!sim_device()) return sim_no_device();
    *event = sim_new_handle(EVENT, sim_allocate(sizeof(Event)));
    return ACL_SUCCESS;
}

aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flag) { return (void)flag, aclrtCreateEvent(event); }

aclError aclrtDestroyEvent(aclrtEvent handle) {
    Event *event = sim_release(handle, EVENT);
    if (!event) return not_a("event");
    free(event);
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent handle, aclrtStream stream_handle) {
    LOCKED;
    Stream *stream;
    Event *event = sim_body(handle, EVENT);
    aclError status = event ? find_stream(stream_handle, &stream) : not_a("event");
    if (status) return status;
    *event = (Event){.stream = stream_handle ? stream_handle : stream->device->default_stream};
    append(stream)->event = handle;
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeEvent(aclrtEvent handle) {
    Event *event = sim_body(handle, EVENT);
    if (!event) return not_a("event");
    Stream *stream = event->reached ? NULL : sim_body(event->stream, STREAM);
    if (!stream) return ACL_SUCCESS;
    run_queue(stream);
    return outcome(stream->device, -1);
}

/* Asking counts as waiting, or a caller that polls would never see the work end. */
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus *status) {
    if (!status) return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
    *status = ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return aclrtSynchronizeEvent(event);
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) { return (void)stream, aclrtSynchronizeEvent(event); }

aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end) {
    LOCKED;
    const Event *from = sim_body(start, EVENT), *to = sim_body(end, EVENT);
    if (!ms || !from || !to) return not_a("event");
    if (!from->reached || !to->reached || from->stream != to->stream)
        return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "both events must be recorded on one stream, and synchronised");
    *ms = (float)((to->time - from->time) / 1e6);
    return ACL_SUCCESS;
}
