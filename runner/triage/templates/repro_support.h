// Memory with guard bands, descriptors and checks for repro.cpp. Nothing here is particular to one bug.
#pragma once

#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

namespace repro {

using Bytes = std::vector<uint8_t>;
using Dims = std::vector<int64_t>;
using Names = std::vector<std::string>;

// An output is poisoned before each launch. One that is overwritten holds its file's bytes before the first.
enum class Role { Input, Output, Updated, Overwritten };
// Right values; a refusal; either of the two; a clean answer, with no launch; nothing in particular.
enum class Expect { Values, Refusal, Either, Answer, Anything };

// No element can equal both, so one that is never written always shows.
static const uint8_t POISON[] = {0xFF, 0x5A};
static const size_t FRONT_GUARD[] = {1024, 1536}, REAR_GUARD = 1024, BLOCK = 32;

static std::string folder;
static unsigned secondsForCall;
static bool hasSpareBlock;
static int failures;

[[noreturn]] inline void stop(int code, const std::string& message) {
    std::printf("%s: %s\n", code == 1 ? "FAIL" : "ERROR", message.c_str());
    std::fflush(stdout);
    _exit(code);  // cleaning up after a fault can hang
}

inline std::string describe(const std::string& what, int status) {
    const char* detail = aclGetRecentErrMsg();
    return what + " returned " + std::to_string(status) + (detail && *detail ? "\n" + std::string(detail) : "");
}

#define REQUIRE(call) \
    if (int status_ = (call)) stop(2, describe(#call, status_))

inline Bytes load(const std::string& name, size_t size) {
    std::ifstream file(folder + "/" + name, std::ios::binary);
    Bytes bytes(size);
    if (!file || !file.read(reinterpret_cast<char*>(bytes.data()), size) || file.peek() != EOF)
        stop(2, folder + "/" + name + " is missing, or does not have " + std::to_string(size) + " bytes");
    return bytes;
}

template <typename T>
T as(const uint8_t* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

inline size_t product(const Dims& dims) {
    size_t count = 1;
    for (int64_t extent : dims) count *= extent;
    return count;
}

// front guard | contents | slack up to a whole block | rear guard
struct Memory {
    uint8_t* device = nullptr;
    size_t front = 0, size = 0;
    Bytes before, after;

    // A `tight` allocation ends with its contents, so that reading past them can fault.
    void upload(const Bytes& contents, int launch, bool tight, unsigned seed) {
        release();
        front = FRONT_GUARD[launch], size = contents.size();
        before.resize(front + (size + BLOCK - 1) / BLOCK * BLOCK + (tight && size ? 0 : BLOCK + REAR_GUARD));
        for (size_t at = 0; at < before.size(); at = at + 1 == front ? front + size : at + 1) {
            seed = seed * 1664525u + 1013904223u;
            before[at] = seed >> 24;
        }
        std::copy(contents.begin(), contents.end(), before.begin() + front);
        REQUIRE(aclrtMalloc(reinterpret_cast<void**>(&device), before.size(), ACL_MEM_MALLOC_HUGE_FIRST));
        REQUIRE(aclrtMemcpy(device, before.size(), before.data(), before.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    }

    void download() {
        after.resize(before.size());
        REQUIRE(aclrtMemcpy(after.data(), after.size(), device, after.size(), ACL_MEMCPY_DEVICE_TO_HOST));
    }

    size_t changed(size_t start, size_t end) const {
        size_t count = 0;
        for (size_t at = start; at < end; at++) count += before[at] != after[at];
        return count;
    }

    void release() {
        if (device) aclrtFree(device);
        device = nullptr;
    }
};

struct Tensor {
    std::string name;
    Role role;
    std::string file;
    size_t bytes;
    aclDataType dtype;
    int bits;
    aclFormat format;
    Dims shape, strides;
    int64_t offset;
    Dims storage;

    Dims expectedShape;
    Names expected;  // any of these is right
    std::string reading;
    size_t parts = 1;
    Bytes table;
    bool toleranced = false;
    double rtol = 0, largest = 0;

    Memory memory;
    aclTensor* descriptor = nullptr;
    Bytes firstLaunch;

    size_t width() const { return (bits + 7) / 8; }

    // Where in the storage an element lies, given its number in row-major order.
    size_t position(size_t index) const {
        int64_t at = offset;
        for (size_t dim = shape.size(); dim--; index /= shape[dim]) at += int64_t(index % shape[dim]) * strides[dim];
        return at;
    }

    // In row-major order, with one 4-bit element to a byte.
    Bytes elements(const Bytes& block) const {
        const uint8_t* start = block.data() + memory.front;
        Bytes found(product(expectedShape) * width());
        for (size_t index = 0; index * width() < found.size(); index++) {
            if (bits == 4) found[index] = start[index / 2] >> index % 2 * 4 & 15;
            else std::memcpy(&found[index * width()], start + position(index) * width(), width());
        }
        return found;
    }

    long double value(const uint8_t* part) const {
        size_t size = width() / parts;
        uint64_t word = 0;
        std::memcpy(&word, part, size);
        if (reading == "float32") return as<float>(part);
        if (reading == "float64") return as<double>(part);
        if (reading == "table") return as<double>(&table[word * sizeof(double)]);
        if (reading == "unsigned") return word;
        if (reading == "signed") return int64_t(word << (64 - 8 * size)) >> (64 - 8 * size);
        if (reading == "bfloat16") return word <<= 16, as<float>(reinterpret_cast<uint8_t*>(&word));
        int exponent = word >> 10 & 31, fraction = word & 1023;
        double magnitude = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
        if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
        return word >> 15 ? -magnitude : magnitude;
    }

    // Bit for bit, but any NaN is as good as another.
    bool same(const uint8_t* one, const uint8_t* other) const {
        return !std::memcmp(one, other, width() / parts) || (std::isnan(value(one)) && std::isnan(value(other)));
    }

    bool within(double actual, double golden, double allowance) const {
        if (std::isfinite(actual) && std::isfinite(golden)) return std::fabs(actual - golden) <= allowance;
        if (std::isnan(golden)) return std::isnan(actual);
        // A golden within its tolerance of the largest finite value may round to infinity.
        return std::isinf(actual) && (actual < 0) == (golden < 0) && std::fabs(golden) * (1 + rtol) >= largest;
    }
};

struct Scalar {
    aclDataType dtype;
    Bytes bytes;  // none for a null pointer
};

class Call {
public:
    Call(Expect expect, std::vector<int> statuses, Names ignored)
        : expect_(expect), statuses_(statuses), ignored_(ignored) {}

    ~Call() {
        alarm(0);
        destroyDescriptors();
        workspace_.release();
        for (Tensor& t : tensors_) t.memory.release();
    }

    void add(const char* name, Role role, const char* file, size_t bytes, aclDataType dtype, int bits, aclFormat format,
             Dims shape, Dims strides, int64_t offset, Dims storage) {
        tensors_.emplace_back();
        Tensor& t = tensors_.back();
        t.name = name, t.role = role, t.file = file, t.bytes = bytes, t.dtype = dtype, t.bits = bits;
        t.format = format, t.shape = shape, t.strides = strides, t.offset = offset, t.storage = storage;
    }

    void expect(int index, Dims shape, Names files, const char* reading, int parts, const char* table) {
        Tensor& t = tensors_[index];
        t.expectedShape = shape, t.expected = files, t.reading = reading, t.parts = parts;
        if (*table) t.table = load(table, 256 * sizeof(double));
    }

    void allow(int index, double rtol, double largest) {
        Tensor& t = tensors_[index];
        t.toleranced = true, t.rtol = rtol, t.largest = largest;
    }

    void upload(int launch) {
        launch_ = launch;
        destroyDescriptors();
        workspace_.release();
        for (Tensor& t : tensors_) t.memory.release();
        unsigned seed = 1000 * launch;
        for (Tensor& t : tensors_) {
            bool poisoned = t.role == Role::Output || (t.role == Role::Overwritten && launch);
            Bytes contents = poisoned ? Bytes(t.bytes, POISON[launch]) : load(t.file, t.bytes);
            t.memory.upload(contents, launch, launch && t.role == Role::Input, ++seed);
        }
        std::fflush(stdout);
        alarm(secondsForCall);
    }

    aclTensor* tensor(int index) { return own(create(index), aclDestroyTensor); }
    aclScalar* scalar(const Scalar& scalar) { return own(create(scalar), aclDestroyScalar); }
    aclIntArray* ints(const Dims& v) { return own(aclCreateIntArray(v.data(), v.size()), aclDestroyIntArray); }

    aclFloatArray* floats(const std::vector<float>& v) {
        return own(aclCreateFloatArray(v.data(), v.size()), aclDestroyFloatArray);
    }

    aclBoolArray* bools(std::initializer_list<bool> v) {
        return own(aclCreateBoolArray(v.begin(), v.size()), aclDestroyBoolArray);
    }

    // A list owns its members.
    aclTensorList* tensors(std::initializer_list<int> indices) {
        std::vector<aclTensor*> members;
        for (int index : indices) members.push_back(index < 0 ? nullptr : create(index));
        return own(aclCreateTensorList(members.data(), members.size()), aclDestroyTensorList);
    }

    aclScalarList* scalars(std::initializer_list<Scalar> scalars) {
        std::vector<aclScalar*> members;
        for (const Scalar& scalar : scalars) members.push_back(create(scalar));
        return own(aclCreateScalarList(members.data(), members.size()), aclDestroyScalarList);
    }

    // Judges the status of phase 1. An invalid call is never launched, since its arguments may be out of bounds.
    bool mayLaunch(aclnnStatus status, aclOpExecutor* executor, aclrtStream stream) {
        if (status == 0 && expect_ != Expect::Refusal && expect_ != Expect::Answer) return true;
        if (status == 0) {
            if (expect_ == Expect::Refusal) fail("status", "an invalid call was accepted");
            if (executor) aclDestroyAclOpExecutor(executor);
            return false;
        }
        std::string answer = describe("phase 1", status);
        bool listed = std::count(statuses_.begin(), statuses_.end(), status);
        bool clean = status / 1000 == 161 || status / 1000 == 561;
        if (expect_ == Expect::Values || launch_) fail("status", "a valid call was refused: " + answer);
        else if (!listed && expect_ == Expect::Refusal && !statuses_.empty())
            fail("status", "the status should be " + std::to_string(statuses_[0]) + ", but " + answer);
        else if (!listed && !clean) fail("status", "this is no clean refusal: " + answer);
        synchronised(aclrtSynchronizeStream(stream));
        for (Tensor& t : tensors_) checkMemory(t.name, t.memory, true, true);
        return false;
    }

    void* workspace(uint64_t size) {
        if (!size) return nullptr;
        alarm(0);
        workspace_.upload(Bytes(size, POISON[launch_]), launch_, false, 77 + launch_);
        alarm(secondsForCall);
        return workspace_.device + workspace_.front;
    }

    void launched(aclnnStatus status) {
        if (status) stop(1, "status: " + describe("phase 2", status));
    }

    void synchronised(aclError status) {
        alarm(0);
        if (status) stop(1, "crash: " + describe("aclrtSynchronizeStream", status));
    }

    // For an operator that gives its output a shape.
    void checkShapes() {
        for (Tensor& t : tensors_) {
            if (t.expected.empty()) continue;
            int64_t* dims = nullptr;
            uint64_t rank = 0;
            REQUIRE(aclGetViewShape(t.descriptor, &dims, &rank));
            if (Dims(dims, dims + rank) != t.expectedShape) fail("values", t.name + " has the wrong shape");
            delete[] dims;
        }
    }

    void check() {
        if (workspace_.device) checkMemory("the workspace", workspace_, false, false);
        for (Tensor& t : tensors_) {
            checkMemory(t.name, t.memory, t.role == Role::Input, false);
            if (t.expected.empty()) continue;
            Bytes actual = t.elements(t.memory.after);
            checkGaps(t);
            checkValues(t, actual);
            if (launch_) checkRepeats(t, actual);
            else t.firstLaunch = actual;
        }
    }

private:
    Expect expect_;
    std::vector<int> statuses_;
    Names ignored_;
    int launch_ = 0;
    std::vector<Tensor> tensors_;
    Memory workspace_;
    std::vector<std::function<void()>> destructors_;

    aclTensor* create(int index) {
        Tensor& t = tensors_[index];
        return t.descriptor = aclCreateTensor(t.shape.data(), t.shape.size(), t.dtype, t.strides.data(), t.offset,
                                              t.format, t.storage.data(), t.storage.size(),
                                              t.memory.device + t.memory.front);
    }

    static aclScalar* create(const Scalar& scalar) {
        alignas(16) uint8_t bytes[16] = {};
        std::copy(scalar.bytes.begin(), scalar.bytes.end(), bytes);
        return scalar.bytes.empty() ? nullptr : aclCreateScalar(bytes, scalar.dtype);
    }

    template <typename T, typename Destroy>
    T* own(T* handle, Destroy destroy) {
        if (handle) destructors_.push_back([=] { destroy(handle); });
        return handle;
    }

    void destroyDescriptors() {
        for (; !destructors_.empty(); destructors_.pop_back()) destructors_.back()();
    }

    void fail(const char* kind, const std::string& message) {
        if (expect_ == Expect::Anything || std::count(ignored_.begin(), ignored_.end(), kind)) return;
        failures++;
        std::printf("FAIL: %s: launch %d: %s\n", kind, launch_ + 1, message.c_str());
    }

    void fail(const char* kind, size_t count, const std::string& message) {
        if (count) fail(kind, std::to_string(count) + " " + message);
    }

    // A kernel may write as far as aclrtMalloc rounds a size up. A refused call may write nothing.
    void checkMemory(const std::string& name, Memory& memory, bool readOnly, bool refused) {
        memory.download();
        size_t end = memory.front + memory.size;
        size_t slack = refused ? 0 : (BLOCK - memory.size % BLOCK) % BLOCK + hasSpareBlock * BLOCK;
        fail("out_of_bounds", memory.changed(0, memory.front), "bytes before the start of " + name + " changed");
        fail("out_of_bounds", memory.changed(end + slack, memory.before.size()),
             "bytes behind the end of " + name + " changed");
        if (readOnly) fail("input_modified", memory.changed(memory.front, end), "bytes of " + name + " changed");
    }

    void checkGaps(const Tensor& t) {
        if (t.bits == 4) return;
        std::vector<bool> inView(t.bytes / t.width());
        for (size_t index = 0, count = product(t.shape); index < count; index++) inView[t.position(index)] = true;
        size_t changed = 0;
        for (size_t at = 0; at < inView.size(); at++) {
            size_t start = t.memory.front + at * t.width();
            changed += !inView[at] && t.memory.changed(start, start + t.width());
        }
        fail("out_of_bounds", changed, "elements in the storage of " + t.name + " but outside its view changed");
    }

    void checkValues(const Tensor& t, const Bytes& actual) {
        size_t size = t.width() / t.parts, count = actual.size() / size;
        std::vector<bool> right(count);
        for (const std::string& file : t.expected) {
            Bytes golden = t.toleranced ? load(file + ".golden.bin", 8 * count) : load(file + ".bin", actual.size());
            Bytes allowance = t.toleranced ? load(file + ".allowance.bin", 8 * count) : Bytes();
            for (size_t at = 0; at < count; at++) {
                const uint8_t* part = &actual[at * size];
                if (right[at]) continue;
                right[at] = t.toleranced
                                ? t.within(t.value(part), as<double>(&golden[8 * at]), as<double>(&allowance[8 * at]))
                                : t.same(part, &golden[at * size]);
            }
        }
        if (std::count(right.begin(), right.end(), false)) reportValues(t, actual, right);
    }

    void reportValues(const Tensor& t, const Bytes& actual, const std::vector<bool>& right) {
        Bytes expected = load(t.expected[0] + ".bin", actual.size()), before = t.elements(t.memory.before);
        size_t counts[2] = {};
        std::string examples[2];
        for (size_t index = 0; index * t.parts < right.size(); index++) {
            size_t part = index * t.parts + (right[index * t.parts] ? t.parts - 1 : 0), at = part * t.width() / t.parts;
            if (right[part]) continue;
            bool untouched = !std::memcmp(&actual[index * t.width()], &before[index * t.width()], t.width());
            if (counts[untouched]++ >= 5) continue;
            char line[160];
            std::snprintf(line, sizeof line, "\n    element %zu is %.20Lg, expected %.20Lg", index, t.value(&actual[at]),
                          t.value(&expected[at]));
            examples[untouched] += line;
        }
        fail("never_written", counts[1], "elements of " + t.name + " were never written" + examples[1]);
        fail("values", counts[0], "elements of " + t.name + " are wrong" + examples[0]);
    }

    // What is never written differs too, as the poison does, and has been reported.
    void checkRepeats(const Tensor& t, const Bytes& actual) {
        Bytes before = t.elements(t.memory.before);
        size_t size = t.width() / t.parts, differing = 0;
        for (size_t at = 0; at < actual.size(); at += size)
            differing += !t.same(&actual[at], &t.firstLaunch[at]) && std::memcmp(&actual[at], &before[at], size);
        fail("not_deterministic", differing, "values of " + t.name + " differ from those of launch 1");
    }
};

inline void onAlarm(int) {
    static const char message[] = "FAIL: timeout: the call did not return\n";
    ssize_t written = write(1, message, sizeof message - 1);
    (void)written;
    _exit(1);
}

// The files lie in the folder that the first argument names, or else beside the program.
inline aclrtStream start(int argc, char** argv, unsigned seconds, bool spareBlock) {
    char own[4096] = {};
    std::string program = readlink("/proc/self/exe", own, sizeof own - 1) > 0 ? own : "./";
    folder = argc > 1 ? argv[1] : program.substr(0, program.rfind('/'));
    secondsForCall = seconds, hasSpareBlock = spareBlock;
    signal(SIGALRM, onAlarm);
    aclrtStream stream = nullptr;
    REQUIRE(aclInit(nullptr));
    REQUIRE(aclrtSetDevice(0));
    // Releases differ in which of the two they read.
    aclrtSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1);
    aclrtCtxSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1);
    REQUIRE(aclrtCreateStream(&stream));
    const char* soc = aclrtGetSocName();
    std::printf("on %s\n", soc ? soc : "an unknown SoC");
    return stream;
}

inline int finish(aclrtStream stream) {
    std::puts(failures ? "The bug is there." : "PASS: the bug does not show.");
    std::fflush(stdout);
    aclrtDestroyStream(stream);
    aclrtResetDevice(0);
    aclFinalize();
    return failures ? 1 : 0;
}

}  // namespace repro
