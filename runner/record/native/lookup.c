/* Finds the function that the program would have reached without us, whether it was linked or asks dlsym. */
#include "recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <search.h>
#include <stdio.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

typedef void *Dlsym(void *library, const char *name);

static Dlsym *real_dlsym(void) {
    static Dlsym *_Atomic found;
    if (!found) found = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    return found;
}

/* In a loaded library or its dependencies. It then stays loaded, since the address is kept. */
static void *in_library(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void *found = real_dlsym()(library, name);
    if (found && !is_stub(found)) return found;
    dlclose(library);
    return NULL;
}

static void *beside_caller(const char *name, const void *caller) {
    Dl_info info;
    return dladdr(caller, &info) ? in_library(info.dli_fname, name) : NULL;
}

typedef struct {
    size_t count;
    char **paths;
} Libraries;

static int list_library(struct dl_phdr_info *info, size_t size, void *list) {
    Libraries *libraries = list;
    libraries->paths = resized(libraries->paths, (libraries->count + 1) * sizeof(char *));
    libraries->paths[libraries->count++] = strdup(info->dlpi_name);
    return 0;
}

/* For a library that counts on another to have loaded CANN. They are listed first: dlopen must not run in the walk. */
static void *in_any_library(const char *name) {
    Libraries libraries = {0};
    dl_iterate_phdr(list_library, &libraries);
    void *found = NULL;
    for (size_t index = 0; index < libraries.count; index++) {
        if (!found) found = in_library(libraries.paths[index], name);
        free(libraries.paths[index]);
    }
    free(libraries.paths);
    return found;
}

static void *search_for(const char *name, const void *caller) {
    void *found = real_dlsym()(RTLD_NEXT, name);
    if (!found) found = beside_caller(name, caller);
    if (!found) found = in_any_library(name);
    dlerror(); /* our misses are none of the program's */
    return found;
}

/* Two libraries that were opened RTLD_LOCAL may each have their own function of one name, so this goes by the caller. */
typedef struct {
    const void *caller;
    const char *name;
    void *target;
} Site;

static int compare_sites(const void *a, const void *b) { return memcmp(a, b, offsetof(Site, target)); }

/* `name` must be a constant: its address is part of the key. */
void *linked_function(const char *name, const void *caller) {
    static void *sites;
    Site site = {caller, name, NULL};
    pthread_mutex_lock(&lock);
    Site **known = tfind(&site, &sites, compare_sites);
    if (known) site = **known;
    pthread_mutex_unlock(&lock);
    if (known) return site.target;

    site.target = search_for(name, caller);
    Site *kept = zeroed(sizeof site);
    *kept = site;
    pthread_mutex_lock(&lock);
    tsearch(kept, &sites, compare_sites);
    pthread_mutex_unlock(&lock);
    return site.target;
}

/* Without the function, the program ends as the dynamic linker would have ended it. */
void *linked_target(const Hook *hook, const void *caller) {
    void *target = linked_function(hook->name, caller);
    if (target) return target;
    fprintf(stderr, "%s: symbol lookup error: undefined symbol: %s\n", program_invocation_name, hook->name);
    _exit(127);
}

static bool is_second_phase(void *library, const char *name) {
    char first_phase[2 * NAME_BYTES];
    snprintf(first_phase, sizeof first_phase, "%sGetWorkspaceSize", name);
    return real_dlsym()(library, first_phase) != NULL;
}

/* torch_npu, MindSpore and ctypes get each function from the library that they ask, or not at all. */
__attribute__((noinline)) static void *look_up(void *library, const char *name, const void *caller) {
    void *found = real_dlsym()(library, name);
    bool is_global = library == RTLD_DEFAULT;
    if (is_stub(found)) {
        library = RTLD_NEXT;
        found = real_dlsym()(library, name);
    }
    if (!found && is_global) found = beside_caller(name, caller);
    if (!found) return real_dlsym()(library, name); /* fails again, so that dlerror has the reason */

    const Hook *hook = hook_named(name);
    if (hook) found = stub_for(*hook, found);
    else if (is_second_phase(library, name)) found = stub_for((Hook){name, count_only, name}, found);
    dlerror();
    return found;
}

static bool may_be_hooked(const char *name) {
    return after_prefix(name, "acl") || after_prefix(name, "Hccl") || after_prefix(name, "CanUsePTACache");
}

/* The C library answers by who calls it, so the last line must compile to a jump. It does with -O2. */
PUBLIC void *dlsym(void *library, const char *name) {
    if (library != RTLD_NEXT && may_be_hooked(name)) return look_up(library, name, __builtin_return_address(0));
    return real_dlsym()(library, name);
}
