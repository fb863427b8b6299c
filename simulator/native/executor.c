/* The two phases, the same for every operator: describe the arguments in JSON, and hand them to the helper. */
#include "sim.h"

#include <inttypes.h>

void sim_free_executor(Executor *executor) {
    free(executor->request.text), free(executor->request.addresses), free(executor->tensors);
    free(executor->key.bytes), free(executor);
}

static void print_dims(FILE *out, const int64_t *dims, int64_t count) {
    fputs(",[", out);
    for (int64_t i = 0; i < count; i++) fprintf(out, i ? ",%" PRId64 : "%" PRId64, dims[i]);
    fputc(']', out);
}

static void print_hex(FILE *out, const void *bytes, size_t count) {
    fputc('"', out);
    for (size_t i = 0; i < count; i++) fprintf(out, "%02x", ((const unsigned char *)bytes)[i]);
    fputc('"', out);
}

static void print_tensor(FILE *out, Executor *executor, const void *handle, const Tensor *tensor) {
    Request *request = &executor->request;
    size_t count = ++request->tensors;
    if (!(request->addresses = realloc(request->addresses, count * sizeof(void *)))) abort();
    if (!(executor->tensors = realloc(executor->tensors, count * sizeof(void *)))) abort();
    request->addresses[count - 1] = tensor->data, executor->tensors[count - 1] = handle;
    fprintf(out, "[%" PRId64 ",%" PRId64 ",%" PRId64, tensor->dtype, tensor->format, tensor->offset);
    print_dims(out, tensor->shape, tensor->rank);
    print_dims(out, tensor->strides, tensor->rank);
    print_dims(out, tensor->storage, tensor->storage_rank);
    fputc(']', out);
}

/* False for a handle that is dead or of another kind. */
static bool print_argument(FILE *out, Executor *executor, Argument argument) {
    Kind kind = argument.kind;
    if (kind == INTEGER) return fprintf(out, "%" PRId64, argument.integer), true;
    if (kind == REAL) return print_hex(out, &argument.real, sizeof argument.real), true;
    if (!argument.pointer) return fputs("null", out), true;
    if (kind == STRING) return print_hex(out, argument.pointer, strlen(argument.pointer)), true;
    const void *body = sim_body(argument.pointer, kind);
    if (!body) return false;
    const Sequence *sequence = body;
    const Scalar *scalar = body;
    if (kind == TENSOR) {
        print_tensor(out, executor, argument.pointer, body);
    } else if (kind == SCALAR) {
        fprintf(out, "[%" PRId64 ",", scalar->dtype), print_hex(out, scalar->bytes, scalar->size), fputc(']', out);
    } else if (kind == TENSOR_LIST || kind == SCALAR_LIST) {
        fputc('[', out);
        for (uint64_t i = 0; i < sequence->size; i++) {
            Argument member = {kind == TENSOR_LIST ? TENSOR : SCALAR, .pointer = ((void **)sequence->items)[i]};
            if (i) fputc(',', out);
            if (!print_argument(out, executor, member)) return false;
        }
        fputc(']', out);
    } else {
        print_hex(out, sequence->items, sequence->size * sequence->item_size);
    }
    return true;
}

static aclnnStatus describe(Executor *executor, const char *module, const Argument *arguments, size_t count) {
    size_t size, done = 0;
    FILE *out = open_memstream(&executor->request.text, &size);
    fprintf(out, "[\"%s\",\"%s\"", module, executor->name);
    while (done < count && (fputc(',', out), print_argument(out, executor, arguments[done]))) done++;
    fputc(']', out);
    fclose(out);
    if (done == count) return 0;
    return sim_fail(INNER_ERROR, "%s: argument %zu was destroyed, or is of another kind", executor->name, done + 1);
}

/* The helper gives the same answer for as long as it hears of no other call, so that trip is saved. */
static Reply plan(const Request *request, const Device *device) {
    static Reply last;
    if (!sim_was_last_planned(request, device)) last = sim_ask("plan", request, device, false, NULL);
    return last;
}

aclnnStatus sim_plan(const char *module, const char *name, const Argument *arguments, size_t count,
                     uint64_t *workspace_size, aclOpExecutor **handle) {
    LOCKED;
    if (!workspace_size || !handle) return sim_fail(NULL_ARGUMENT, "%s: workspaceSize or executor is null", name);
    if (!sim_device()) return sim_no_device(), 361001;
    Executor *executor = sim_allocate(sizeof *executor);
    executor->name = name;
    Reply reply = {.status = describe(executor, module, arguments, count)};
    sim_take_cache_key(executor);
    if (!reply.status) reply = plan(&executor->request, sim_device());
    if (reply.status) return sim_free_executor(executor), (aclnnStatus)reply.status;
    executor->launch_status = (aclnnStatus)reply.launch_status, executor->synchronous = reply.synchronous;
    *workspace_size = executor->request.workspace_size = reply.workspace_size;
    *handle = sim_new_handle(EXECUTOR, executor);
    return 0;
}

static aclnnStatus run_and_reshape(const Executor *executor, aclrtStream stream) {
    int64_t *words = NULL, count = 0;
    aclnnStatus status = sim_run_now(stream, &executor->request, &words, &count);
    /* Each new shape is: which tensor, its rank, its dimensions. */
    for (int64_t at = 0; at < count; at += 2 + words[at + 1])
        sim_reshape(sim_body(executor->tensors[words[at]], TENSOR), words + at + 2, words[at + 1]);
    free(words);
    return status;
}

static aclnnStatus launch(const char *name, void *workspace, uint64_t size, Executor *executor, aclrtStream stream) {
    if (strcmp(name, executor->name)) return sim_fail(INNER_ERROR, "%s: the executor is of %s", name, executor->name);
    if (size && !workspace) return sim_fail(NULL_ARGUMENT, "%s: the workspace is null", name);
    if (size < executor->request.workspace_size) return sim_fail(INVALID_ARGUMENT, "%s: workspace too small", name);
    for (size_t i = 0; executor->tensors && i < executor->request.tensors; i++) {
        const Tensor *tensor = sim_body(executor->tensors[i], TENSOR);
        if (!tensor) return sim_fail(INNER_ERROR, "%s: a tensor was destroyed before the launch", name);
        if (executor->repeatable) executor->request.addresses[i] = tensor->data;
    }
    if (executor->launch_status) return sim_fail(executor->launch_status, "%s: the kernel was not launched", name);
    executor->request.workspace = workspace;
    return executor->synchronous ? run_and_reshape(executor, stream) : sim_enqueue(stream, &executor->request);
}

aclnnStatus sim_launch(const char *name, void *workspace, uint64_t size, aclOpExecutor *handle, aclrtStream stream) {
    if (!handle) return sim_fail(NULL_ARGUMENT, "%s: the executor is null", name);
    Executor *executor = sim_body(handle, EXECUTOR);
    if (!executor) return aclDestroyAclOpExecutor(handle); /* which counts and reports the second use */
    aclnnStatus status = launch(name, workspace, size, executor, stream);
    if (!status) sim_keep_in_cache(executor);
    if (!executor->repeatable) aclDestroyAclOpExecutor(handle);
    return status;
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *handle) {
    Executor *executor = sim_body(handle, EXECUTOR);
    if (!executor) return sim_fail(INNER_NULL, "the executor is null, or was already used");
    if (executor->synchronous) return sim_fail(INNER_ERROR, "%s cannot be repeated", executor->name);
    executor->repeatable = true;
    return 0;
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *handle) {
    Executor *executor = sim_release(handle, EXECUTOR);
    if (!executor) return sim_fail(INNER_NULL, "the executor is null, or was already used");
    sim_free_executor(executor);
    return 0;
}

/* As for CANN's composite operators, the index is not needed: a repeatable executor asks its tensors at each launch. */
#define ADDRESS_SETTER(Which)                                                                                    \
    aclnnStatus aclSet##Which##TensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr) { \
        if (aclSetRawTensorAddr(tensor, addr) || !sim_body(executor, EXECUTOR))                                  \
            return sim_fail(INNER_NULL, "tensor %zu or its executor is null, or was destroyed", index);          \
        return 0;                                                                                                \
    }

ADDRESS_SETTER()
ADDRESS_SETTER(Input)
ADDRESS_SETTER(Output)
