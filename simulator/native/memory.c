/* Device memory: one sparse file, shared with the helper.
 *
 * Callers get addresses in an inaccessible range of the same size, so touching one from the host is a segfault.
 * Blocks go to the lowest gap that fits, which reuses pages that are already there. */
#include "sim.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ALIGNMENT = 512, CHUNK = 2 << 20, POPULATE_WRITE = 23, COLLAPSE = 25 };

typedef struct {
    size_t start, size;
    Device *device;
} Block;

static int file = -1;
static char *addresses, *contents;
static size_t arena_size, card_size, spare_limit, padding;
static Block *blocks; /* by address */
static size_t block_count, block_capacity, live_bytes;
static bool *resident; /* by chunk */
static size_t resident_chunks, highest_chunk;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t end_of(const Block *block) { return block->start + block->size; }

static char *reserve(void) {
    char *range = mmap(NULL, arena_size + CHUNK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return range == MAP_FAILED ? NULL : (char *)round_up((size_t)range, CHUNK);
}

int sim_memory_file(void) {
    if (file >= 0) return file;
    size_t host = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    card_size = *sim_setting("MEMORY") ? strtoull(sim_setting("MEMORY"), NULL, 10) : smaller(host, 64ull << 30);
    spare_limit = smaller(host / 8, 2ull << 30);
    padding = atoi(sim_setting("PADDING"));
    arena_size = round_up(2 * smaller(host, 256ull << 30), CHUNK);
    int created = syscall(SYS_memfd_create, "opconform-device-memory", 1 /* MFD_CLOEXEC */);
    if (created < 0) return -1;
    if (ftruncate(created, arena_size) || !(addresses = reserve()) || !(contents = reserve()) ||
        mmap(contents, arena_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, created, 0) == MAP_FAILED) {
        int cause = errno;
        close(created);
        addresses = NULL, errno = cause;
        return -1;
    }
    madvise(contents, arena_size, MADV_DONTDUMP);
    resident = sim_allocate(arena_size / CHUNK);
    return file = created;
}

static void fill_with_garbage(char *chunk) {
    static uint64_t garbage[2039], state = 0x9E3779B97F4A7C15u;
    if (!garbage[0])
        for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++)
            state ^= state << 13, state ^= state >> 7, garbage[i] = state ^= state << 17;
    for (size_t at = 0; at < CHUNK; at += sizeof garbage) memcpy(chunk + at, garbage, smaller(sizeof garbage, CHUNK - at));
}

static void make_resident(const Block *block) {
    for (size_t chunk = block->start / CHUNK; chunk * CHUNK < end_of(block); chunk++) {
        if (resident[chunk]) continue;
        char *memory = contents + chunk * CHUNK;
        /* One huge page, or failing that one call, is far cheaper than 512 faults. Older kernels refuse both. */
        *(volatile char *)memory = 1;
        if (madvise(memory, CHUNK, COLLAPSE)) madvise(memory, CHUNK, POPULATE_WRITE);
        fill_with_garbage(memory);
        resident[chunk] = true, resident_chunks++;
        if (chunk > highest_chunk) highest_chunk = chunk;
    }
}

/* Gives unused chunks back to the system, from the top, until few enough are left. */
static void trim(void) {
    size_t below = block_count;
    for (size_t chunk = highest_chunk + 1; chunk-- && resident_chunks * CHUNK > live_bytes + spare_limit;) {
        while (below && blocks[below - 1].start >= (chunk + 1) * CHUNK) below--;
        if (!resident[chunk] || (below && end_of(&blocks[below - 1]) > chunk * CHUNK)) continue;
        madvise(contents + chunk * CHUNK, CHUNK, MADV_REMOVE);
        resident[chunk] = false, resident_chunks--;
    }
}

static bool on_device(const void *pointer) { return addresses && (size_t)pointer - (size_t)addresses < arena_size; }

static Block *find_block(const void *pointer) {
    if (!on_device(pointer)) return NULL;
    size_t offset = (const char *)pointer - addresses, low = 0, high = block_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].start <= offset) low = middle + 1;
        else high = middle;
    }
    return low && offset < end_of(&blocks[low - 1]) ? &blocks[low - 1] : NULL;
}

/* For the helper: the offset in the file and the limits of the allocation around it, or null. */
void sim_print_address(FILE *out, const void *address, const Device *device) {
    const Block *block = find_block(address);
    if (!block || block->device != device) fputs("null", out);
    else fprintf(out, "[%zu,%zu,%zu]", (size_t)((const char *)address - addresses), block->start, end_of(block));
}

static aclError allocate(void **pointer, size_t requested, bool padded) {
    LOCKED;
    Device *device = sim_device();
    if (!pointer || !requested) return sim_fail(ACL_ERROR_INVALID_PARAM, "cannot allocate 0 bytes, or into null");
    if (!device) return sim_no_device();
    size_t size = round_up(requested, 32) + (padded ? padding : 0), start = 0, index = 0;
    for (; index < block_count && blocks[index].start - start < size; index++)
        start = round_up(end_of(&blocks[index]), ALIGNMENT);
    if (requested > card_size || device->allocated + size > card_size || start + size > arena_size)
        return sim_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "out of device memory: %zu bytes requested, %zu of %zu in use",
                        requested, device->allocated, card_size);
    if (block_count == block_capacity && !(blocks = realloc(blocks, (block_capacity += 1024) * sizeof *blocks))) abort();
    memmove(blocks + index + 1, blocks + index, (block_count++ - index) * sizeof *blocks);
    blocks[index] = (Block){start, size, device};
    make_resident(&blocks[index]);
    device->allocated += size, live_bytes += size;
    sim_count(DEVICE_MEMORY, 1);
    *pointer = addresses + start;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy) {
    return (void)policy, allocate(devPtr, size, true);
}

aclError aclrtMallocAlign32(void **devPtr, size_t size, aclrtMemMallocPolicy policy) {
    return (void)policy, allocate(devPtr, size, false);
}

aclError aclrtFree(void *devPtr) {
    LOCKED;
    if (!devPtr) return sim_fail(ACL_ERROR_INVALID_PARAM, "cannot free null");
    Block *block = find_block(devPtr);
    if (!block || addresses + block->start != devPtr) {
        sim_count_double_free(DEVICE_MEMORY);
        return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "%p is not a device allocation", devPtr);
    }
    block->device->allocated -= block->size, live_bytes -= block->size;
    memmove(block, block + 1, (blocks + --block_count - block) * sizeof *block);
    sim_count(DEVICE_MEMORY, -1);
    trim();
    return ACL_SUCCESS;
}

aclError aclrtMallocHost(void **hostPtr, size_t size) {
    LOCKED;
    if (!hostPtr || !size) return sim_fail(ACL_ERROR_INVALID_PARAM, "cannot allocate 0 bytes, or into null");
    if (posix_memalign(hostPtr, 64, size)) return sim_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "out of host memory");
    sim_count(HOST_MEMORY, 1);
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void *hostPtr) {
    LOCKED;
    if (!hostPtr || on_device(hostPtr)) return sim_fail(ACL_ERROR_INVALID_PARAM, "not a host allocation");
    free(hostPtr);
    sim_count(HOST_MEMORY, -1);
    return ACL_SUCCESS;
}

/* Turns a device address into one that the host can use, after checking the range. */
static aclError reach(char **pointer, size_t count) {
    LOCKED;
    if (!on_device(*pointer)) return ACL_SUCCESS;
    const Block *block = find_block(*pointer);
    size_t offset = *pointer - addresses;
    if (!block || count > end_of(block) - offset)
        return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes at %p are not inside one allocation", count, *pointer);
    if (block->device->poisoned) return sim_poisoned(block->device);
    *pointer = contents + offset;
    return ACL_SUCCESS;
}

static aclError check_transfer(const void *target, const void *source, size_t limit, size_t count) {
    if (!count) return sim_release_from(9, 1) ? ACL_SUCCESS : sim_fail(ACL_ERROR_RT_PARAM_INVALID, "the count is 0");
    if (!target || !source) return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
    if (count > limit) return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "count %zu is above the limit %zu", count, limit);
    return sim_device() ? ACL_SUCCESS : sim_no_device();
}

aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind) {
    char *target = dst, *source = (char *)src;
    aclError status = check_transfer(dst, src, destMax, count);
    if (status || !count) return status;
    /* The first four kinds are two bits: whether the source is on the device, and whether the target is. */
    if (kind < ACL_MEMCPY_DEFAULT && (int)kind != 2 * on_device(src) + on_device(dst))
        return sim_fail(ACL_ERROR_RT_PARAM_INVALID, "the addresses do not match copy kind %d", kind);
    if ((status = reach(&target, count)) || (status = reach(&source, count))) return status;
    memmove(target, source, count);
    return ACL_SUCCESS;
}

aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count) {
    char *target = devPtr;
    aclError status = check_transfer(devPtr, devPtr, maxCount, count);
    if (status || !count || (status = reach(&target, count))) return status;
    memset(target, value, count);
    return ACL_SUCCESS;
}

/* These two keep the stream's order by finishing its earlier work first. */
aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream) {
    aclError status = aclrtSynchronizeStream(stream);
    return status ? status : aclrtMemcpy(dst, destMax, src, count, kind);
}

aclError aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream) {
    aclError status = aclrtSynchronizeStream(stream);
    return status ? status : aclrtMemset(devPtr, maxCount, value, count);
}

aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t *free, size_t *total) {
    LOCKED;
    (void)attr;
    if (!free || !total) return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null");
    if (!sim_device()) return sim_no_device();
    *free = card_size - sim_device()->allocated, *total = card_size;
    return ACL_SUCCESS;
}
