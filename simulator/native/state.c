/* Settings, the lock, error text, and handles with their counts. */
#include "sim.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int sim_lock(void) { return pthread_mutex_lock(&lock); }
void sim_unlock(int *unused) { (void)unused; pthread_mutex_unlock(&lock); }

void *sim_allocate(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) abort();
    return memory;
}

void *sim_copy(const void *bytes, size_t size) {
    void *copy = sim_allocate(size);
    return size ? memcpy(copy, bytes, size) : copy;
}

/* The install's own settings lie beside this library, as NAME=value strings that end in a zero byte. */
static char installed[16384];

__attribute__((constructor)) static void read_installed_settings(void) {
    Dl_info library;
    char path[4200];
    if (!dladdr(installed, &library)) return;
    const char *slash = strrchr(library.dli_fname, '/');
    snprintf(path, sizeof path, "%.*ssimulator.settings", slash ? (int)(slash + 1 - library.dli_fname) : 0,
             library.dli_fname);
    FILE *file = fopen(path, "re");
    if (!file) return;
    installed[fread(installed, 1, sizeof installed - 2, file)] = 0;
    fclose(file);
}

/* What the install fixes, else the variable OPCONFORM_SIM_<name>, else "". */
const char *sim_setting(const char *name) {
    size_t length = strlen(name);
    for (const char *entry = installed; *entry; entry += strlen(entry) + 1)
        if (!strncmp(entry, name, length) && entry[length] == '=') return entry + length + 1;
    char variable[64];
    snprintf(variable, sizeof variable, "OPCONFORM_SIM_%s", name);
    const char *value = getenv(variable);
    return value ? value : "";
}

bool sim_listed(const char *setting, const char *item) {
    for (const char *at = sim_setting(setting); *(at += strspn(at, ", ")); at += strcspn(at, ", "))
        if (strcspn(at, ", ") == strlen(item) && !strncmp(at, item, strlen(item))) return true;
    return false;
}

bool sim_release_from(int major, int minor) {
    int has_major = 0, has_minor = 0;
    sscanf(sim_setting("CANN"), "%d.%d", &has_major, &has_minor);
    return has_major != major ? has_major > major : has_minor >= minor;
}

static __thread char pending[4096], handed_out[4096];

int sim_fail(int status, const char *format, ...) {
    size_t used = strlen(pending);
    if (used > sizeof pending / 2) used = 0; /* nobody is reading: keep the newest */
    const char *code = status / 1000 == 161 ? "EZ1001" : status == 207001 ? "EL0004"
                       : status < 200000    ? "EE1001" : "EZ9999";
    used += sprintf(pending + used, "%s: ", code);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pending + used, sizeof pending - used - 1, format, arguments);
    va_end(arguments);
    sim_log(pending + used);
    strcat(pending, "\n");
    return status;
}

const char *aclGetRecentErrMsg(void) {
    if (!pending[0]) return NULL;
    strcpy(handed_out, pending);
    pending[0] = 0;
    return handed_out;
}

/* A released handle rests in a queue before it is used again, so that a second release finds it dead. */
typedef struct Handle {
    Kind kind;
    void *body;
    struct Handle *next;
} Handle;

enum { RESTING_HANDLES = 16384 };
static Handle *oldest, *newest;
static long resting, live[KINDS], double_freed[KINDS], launches, cache_hits;
static int64_t kernel_nanoseconds;

void *sim_new_handle(Kind kind, void *body) {
    LOCKED;
    Handle *handle = resting > RESTING_HANDLES ? oldest : sim_allocate(sizeof *handle);
    if (handle == oldest) oldest = handle->next, resting--;
    *handle = (Handle){kind, body, NULL};
    live[kind]++;
    return handle;
}

/* NULL unless the handle is alive and of that kind. */
void *sim_body(const void *pointer, Kind kind) {
    const Handle *handle = pointer;
    return handle && handle->kind == kind ? handle->body : NULL;
}

/* Ends the handle and gives its body to the caller to free. */
void *sim_release(const void *pointer, Kind kind) {
    LOCKED;
    Handle *handle = (Handle *)pointer;
    void *body = sim_body(handle, kind);
    if (!body) {
        if (handle) double_freed[kind]++;
        return NULL;
    }
    handle->body = NULL;
    if (resting++) newest->next = handle;
    else oldest = handle;
    newest = handle;
    live[kind]--;
    return body;
}

void sim_count(Kind kind, int change) { live[kind] += change; }
void sim_count_double_free(Kind kind) { double_freed[kind]++; }
void sim_count_launch(int64_t nanoseconds) { launches++, kernel_nanoseconds += nanoseconds; }
void sim_count_cache_hit(void) { cache_hits++; }

static int print_counts(char *out, const long *counts) {
    static const char *names[KINDS] = {"tensor",      "scalar",   "int_array", "float_array", "bool_array",
                                       "tensor_list", "scalar_list", "executor", "stream",    "event",
                                       "device_memory", "host_memory"};
    int used = 0;
    for (int kind = 0; kind < KINDS; kind++)
        if (counts[kind]) used += sprintf(out + used, "%s\"%s\": %ld", used ? ", " : "", names[kind], counts[kind]);
    return used;
}

void sim_write_stats(void) {
    int file = open(sim_setting("STATS"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) return;
    char line[2048], *end = line;
    end += sprintf(end, "{\"pid\": %d, \"leaked\": {", (int)getpid());
    end += print_counts(end, live);
    end += sprintf(end, "}, \"double_freed\": {");
    end += print_counts(end, double_freed);
    end += sprintf(end, "}, \"launches\": %ld, \"cache_hits\": %ld", launches, cache_hits);
    end += sprintf(end, ", \"kernel_seconds\": %ld.%09ld}\n",
                   (long)(kernel_nanoseconds / 1000000000), (long)(kernel_nanoseconds % 1000000000));
    if (write(file, line, end - line) < 0) perror("opconform simulator: OPCONFORM_SIM_STATS");
    close(file);
    launches = cache_hits = kernel_nanoseconds = 0;
}
