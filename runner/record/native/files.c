/* The files of the spool folder. None stays open, since the program may close any. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void *map_and_close(int file, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

void *map_ledger(size_t size) {
    if (!spool_folder()) return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ledger", spool_folder());
    int file = open(path, O_RDWR | O_CLOEXEC);
    return file < 0 ? NULL : map_and_close(file, size);
}

void *map_new_file(const char *stem, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-XXXXXX", spool_folder(), stem);
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0) return NULL;
    /* On a full disk, writing to a page that has no block would kill the program. */
    if (posix_fallocate(file, 0, size)) {
        close(file);
        unlink(path);
        return NULL;
    }
    return map_and_close(file, size);
}

bool write_all(int file, const void *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += written;
    }
    return true;
}

/* It appears whole, or not at all. */
bool save(uint64_t key, const char *suffix, size_t size, bool is_early, Writer *write, const void *source) {
    char path[PATH_MAX], draft[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016llx.%s", spool_folder(), (unsigned long long)key, suffix);
    snprintf(draft, sizeof draft, "%s/draft-XXXXXX", spool_folder());
    if (access(path, F_OK) == 0) return true;
    if (!reserve_disk(size, is_early)) return false;
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return false;
    bool is_written = write(file, source);
    bool is_closed = close(file) == 0;
    if (is_written && is_closed && rename(draft, path) == 0) return true;
    unlink(draft);
    return false;
}

typedef struct {
    const void *start;
    size_t size;
} Bytes;

static bool write_bytes(int file, const void *source) {
    const Bytes *bytes = source;
    return write_all(file, bytes->start, bytes->size);
}

bool save_bytes(uint64_t key, const char *suffix, const void *bytes, size_t size, bool is_early) {
    return save(key, suffix, size, is_early, write_bytes, &(Bytes){bytes, size});
}
