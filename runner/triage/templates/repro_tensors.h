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
    bool borrowed = false;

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

    // A part of another's contents, with no guards of its own.
    void borrow(const Memory& whole, size_t at, size_t bytes) {
        borrowed = true, device = whole.device + whole.front + at, size = bytes;
        before.assign(whole.before.begin() + whole.front + at, whole.before.begin() + whole.front + at + bytes);
    }

    void download() {
        after.resize(before.size());
        if (after.empty()) return;
        REQUIRE(aclrtMemcpy(after.data(), after.size(), device, after.size(), ACL_MEMCPY_DEVICE_TO_HOST));
    }

    size_t changed(size_t start, size_t end) const {
        size_t count = 0;
        for (size_t at = start; at < end; at++) count += before[at] != after[at];
        return count;
    }

    void release() {
        if (device && !borrowed) aclrtFree(device);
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
    Bytes open;                 // the elements for which any value will do
    bool wholeStorage = false;  // in a private format, the strides do not say where the elements lie
    bool inFractals = false;    // of FRACTAL_NZ, whose padding may hold anything
    bool shared = false;
    bool byProperty = false;  // several results are right
    std::string refuted;      // the file of its part of an answer that is known to be wrong

    Memory memory;
    aclTensor* descriptor = nullptr;
    Bytes firstLaunch, firstBefore;

    bool isJudged() const { return byProperty || !expected.empty(); }

    size_t width() const { return (bits + 7) / 8; }

    // Where in the storage an element lies, given its number in row-major order.
    size_t position(size_t index) const {
        if (wholeStorage) return index;
        if (inFractals) return positionInFractals(index);
        int64_t at = offset;
        for (size_t dim = shape.size(); dim--; index /= shape[dim]) at += int64_t(index % shape[dim]) * strides[dim];
        return at;
    }

    // Each matrix is cut into strips of columns, which follow each other. The strides say if it is stored transposed.
    size_t positionInFractals(size_t index) const {
        size_t rows = shape.end()[-2], columns = shape.back();
        size_t matrix = index / columns / rows, row = index / columns % rows, column = index % columns;
        if (strides.back() != 1) std::swap(row, column);
        size_t strips = storage.end()[-4], height = storage.end()[-3] * 16;
        size_t wide = bytes * 8 / bits / (product(storage) / storage.back());
        return ((matrix * strips + column / wide) * height + row) * wide + column % wide;
    }

    // In row-major order, with one 4-bit element to a byte.
    Bytes elements(const Bytes& block) const {
        const uint8_t* start = block.data() + memory.front;
        Bytes found(product(expectedShape) * width());
        for (size_t index = 0; index * width() < found.size(); index++) {
            size_t at = bits == 4 && !inFractals ? index : position(index);
            if (bits == 4) found[index] = start[at / 2] >> at % 2 * 4 & 15;
            else std::memcpy(&found[index * width()], start + at * width(), width());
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

// An allocation that holds the storages of several tensors.
struct Shared {
    std::string name;
    Names files;  // what it holds before each launch
    size_t bytes;
    std::vector<std::pair<int, size_t>> members;  // each tensor, with the byte at which its storage starts
    Memory memory;
};

struct Scalar {
    aclDataType dtype;
    Bytes bytes;  // none for a null pointer
};

}  // namespace repro
