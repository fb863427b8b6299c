// One transformer block that generates a few tokens, calling CANN in the way that llama.cpp does: every tensor lies in
// one pool of device memory, a view is a pointer with offset 0, much is done in place, and a worker thread decodes.
// It knows nothing of opconform. Its weights are random, and always the same. build.sh compiles it.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_argmax.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_index_copy.h"
#include "aclnnop/aclnn_index_select.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_silu.h"
#include "aclnnop/aclnn_softmax.h"

constexpr int64_t VOCABULARY = 500, HEADS = 4, HEAD_WIDTH = 16, WIDTH = HEADS * HEAD_WIDTH, MLP_WIDTH = 512;
constexpr int64_t PROMPT_LENGTH = 64, STEPS = 4, CAPACITY = PROMPT_LENGTH + STEPS;
constexpr size_t POOL_BYTES = 16 << 20;
constexpr int8_t KEEP_DTYPE = 0;

static void check(int status, const char *what) {
    if (!status) return;
    const char *detail = aclGetRecentErrMsg();
    std::fprintf(stderr, "%s gave %d. %s\n", what, status, detail ? detail : "");
    std::_Exit(1);
}
#define CHECK(call) check(call, #call)

using Dims = std::vector<int64_t>;

struct View {
    char *data;
    aclDataType dtype;
    Dims shape, strides;

    int64_t item_bytes() const { return dtype == ACL_INT64 ? 8 : 4; }

    int64_t span() const {
        int64_t elements = 1;
        for (size_t axis = 0; axis < shape.size(); axis++) elements += (shape[axis] - 1) * strides[axis];
        return elements;
    }

    View slice(int axis, int64_t start, int64_t length) const {
        View part = *this;
        part.data += start * strides[axis] * item_bytes();
        part.shape[axis] = length;
        return part;
    }

    View swapped(int first, int second) const {
        View other = *this;
        std::swap(other.shape[first], other.shape[second]);
        std::swap(other.strides[first], other.strides[second]);
        return other;
    }

    // From [token, width] to [head, token, width of a head].
    View by_head() const { return {data, dtype, {HEADS, shape[0], HEAD_WIDTH}, {HEAD_WIDTH, strides[0], 1}}; }
};

class Device {
public:
    Device() {
        CHECK(aclInit(nullptr));
        CHECK(aclrtSetDevice(0));
        CHECK(aclrtCreateStream(&stream));
        CHECK(aclrtMalloc(reinterpret_cast<void **>(&pool), POOL_BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
        CHECK(aclrtMemset(pool, POOL_BYTES, 0, POOL_BYTES));
    }

    ~Device() {
        CHECK(aclrtDestroyStream(stream));
        CHECK(aclrtFree(pool));
        CHECK(aclrtResetDevice(0));
        CHECK(aclFinalize());
    }

    size_t used = 0;  // setting it back frees all that was taken since

    View empty(const Dims &shape, aclDataType dtype = ACL_FLOAT) {
        View view{nullptr, dtype, shape, Dims(shape.size(), 1)};
        for (size_t axis = shape.size() - 1; axis > 0; axis--) view.strides[axis - 1] = view.strides[axis] * shape[axis];
        view.data = take(view.span() * view.item_bytes());
        return view;
    }

    template <typename T> View upload(const std::vector<T> &values, const Dims &shape, aclDataType dtype) {
        View view = empty(shape, dtype);
        size_t bytes = values.size() * sizeof(T);
        CHECK(aclrtMemcpy(view.data, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
        return view;
    }

    template <typename T> T first_of(const View &view) {
        T value;
        CHECK(aclrtSynchronizeStream(stream));
        CHECK(aclrtMemcpy(&value, sizeof value, view.data, sizeof value, ACL_MEMCPY_DEVICE_TO_HOST));
        return value;
    }

    template <typename Plan, typename Launch, typename... Arguments>
    void run(const char *name, Plan plan, Launch launch, const Arguments &...arguments) {
        uint64_t bytes;
        aclOpExecutor *executor;
        check(plan(described(arguments)..., &bytes, &executor), name);
        check(launch(bytes ? take(bytes) : nullptr, bytes, executor, stream), name);
        for (aclTensor *tensor : descriptors) aclDestroyTensor(tensor);
        descriptors.clear();
    }

private:
    char *pool;
    aclrtStream stream;
    std::vector<aclTensor *> descriptors;

    char *take(size_t bytes) {
        char *start = pool + used;
        used += (bytes + 127) / 128 * 128;
        check(used > POOL_BYTES, "Taking from the pool");
        return start;
    }

    template <typename T> T described(T value) { return value; }

    aclTensor *described(const View &view) {
        int64_t storage = view.span();
        return descriptors.emplace_back(aclCreateTensor(view.shape.data(), view.shape.size(), view.dtype,
                                                        view.strides.data(), 0, ACL_FORMAT_ND, &storage, 1, view.data));
    }
};
#define RUN(op, ...) device.run("aclnn" #op, aclnn##op##GetWorkspaceSize, aclnn##op, __VA_ARGS__)

class Model {
public:
    explicit Model(Device &device) : device(device) {}
    ~Model() { aclDestroyScalar(one); }

    // Reads tokens that stand from `start` on, and prints and returns the one that follows.
    int32_t next_token(const std::vector<int32_t> &tokens, int64_t start) {
        size_t mark = device.used;
        int64_t count = tokens.size();
        View x = device.empty({count, WIDTH}), best = device.empty({1}, ACL_INT32);
        RUN(IndexSelect, embedding, 0, device.upload(tokens, {count}, ACL_INT32), x);
        RUN(InplaceAdd, x, attention(normed(x), start), one);
        RUN(InplaceAdd, x, mlp(normed(x)), one);
        View logits = linear(normed(x.slice(0, count - 1, 1)), head);
        RUN(ArgMax, logits, 1, false, best);
        int32_t token = device.first_of<int32_t>(best);
        std::printf("%d %.4f\n", token, device.first_of<float>(logits.slice(1, token, 1)));
        device.used = mark;
        return token;
    }

private:
    Device &device;
    std::mt19937 random;
    View embedding = weights({VOCABULARY, WIDTH}, 0, 0.03), gamma = weights({WIDTH}, 1);
    View qkv = weights({3 * WIDTH, WIDTH}), gate_and_up = weights({2 * MLP_WIDTH, WIDTH});
    View down = weights({WIDTH, MLP_WIDTH}), head = weights({VOCABULARY, WIDTH});
    View cache = device.empty({CAPACITY, 2 * WIDTH});
    float unit = 1;
    aclScalar *one = aclCreateScalar(&unit, ACL_FLOAT);

    View weights(const Dims &shape, double mean = 0, double spread = 0.1) {
        std::vector<float> values(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>()));
        for (float &value : values) value = mean + (random() / 0x1p31 - 1) * spread;
        return device.upload(values, shape, ACL_FLOAT);
    }

    View linear(const View &x, const View &weight) {
        View out = device.empty({x.shape[0], weight.shape[0]});
        RUN(Mm, x, weight.swapped(0, 1), out, KEEP_DTYPE);
        return out;
    }

    View normed(const View &x) {
        View out = device.empty(x.shape);
        RUN(RmsNorm, x, gamma, 1e-5, out, device.empty({x.shape[0], 1}));
        return out;
    }

    View causal_mask(int64_t start, int64_t count) {
        std::vector<float> mask;
        for (int64_t row = start; row < start + count; row++)
            for (int64_t column = 0; column < start + count; column++) mask.push_back(column > row ? -INFINITY : 0);
        return device.upload(mask, {count, start + count}, ACL_FLOAT);
    }

    View attention(const View &x, int64_t start) {
        int64_t count = x.shape[0];
        std::vector<int64_t> rows(count);
        std::iota(rows.begin(), rows.end(), start);
        View projected = linear(x, qkv), query = projected.slice(1, 0, WIDTH).by_head();
        RUN(InplaceIndexCopy, cache, 0, device.upload(rows, {count}, ACL_INT64), projected.slice(1, WIDTH, 2 * WIDTH));

        View seen = cache.slice(0, 0, start + count);
        View scores = device.empty({HEADS, count, start + count}), out = device.empty(x.shape);
        RUN(BatchMatMul, query, seen.slice(1, 0, WIDTH).by_head().swapped(1, 2), scores, KEEP_DTYPE);
        RUN(InplaceAdd, scores, causal_mask(start, count), one);
        RUN(Softmax, scores, 2, scores);
        RUN(BatchMatMul, scores, seen.slice(1, WIDTH, WIDTH).by_head(), out.by_head(), KEEP_DTYPE);
        return out;
    }

    View mlp(const View &x) {
        View both = linear(x, gate_and_up), gate = both.slice(1, 0, MLP_WIDTH);
        RUN(Silu, gate, gate);
        RUN(InplaceMul, gate, both.slice(1, MLP_WIDTH, MLP_WIDTH));
        return linear(gate, down);
    }
};

int main() {
    Device device;
    Model model(device);
    std::vector<int32_t> prompt;
    for (int32_t i = 0; i < PROMPT_LENGTH; i++) prompt.push_back(i * 37 % VOCABULARY);
    int32_t token = model.next_token(prompt, 0);
    std::thread worker([&] {
        CHECK(aclrtSetDevice(0));
        for (int64_t at = PROMPT_LENGTH; at < CAPACITY; at++) token = model.next_token({token}, at);
        CHECK(aclrtResetDevice(0));
    });
    worker.join();
}
