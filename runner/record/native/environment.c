/* The two variables that bring this library into a process: the program does not notice them, and cannot lose them. */
#include "recorder.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"
#define SPOOL "OPCONFORM_RECORD_SPOOL"

static char *spool_entry;
static const char *own_path;
static __typeof__(execve) *real_execve, *real_execvpe;
static __typeof__(posix_spawn) *real_spawn, *real_spawnp;

static char *value_in(char *const *variables, const char *name) {
    for (; variables && *variables; variables++) {
        const char *rest = after_prefix(*variables, name);
        if (rest && *rest == '=') return (char *)rest + 1;
    }
    return NULL;
}

/* At load time, since the program may clear its environment. Another library's constructor may need it earlier. */
__attribute__((constructor)) static void look_around(void) {
    if (own_path) return;
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
    const char *folder = value_in(environ, SPOOL);
    if (folder && asprintf(&spool_entry, SPOOL "=%s", folder) < 0) abort();
    Dl_info info;
    if (dladdr(look_around, &info)) own_path = info.dli_fname;
}

const char *spool_folder(void) {
    look_around();
    return spool_entry ? after_prefix(spool_entry, SPOOL "=") : NULL;
}

/* Where LD_PRELOAD is set, torch_npu prints a warning and looks its functions up in another way. */
PUBLIC char *getenv(const char *name) {
    char *value = value_in(environ, name);
    if (!value || !own_path || strcmp(name, PRELOAD)) return value;
    const char *others = after_prefix(value, own_path);
    if (!others) return value;
    return *others ? (char *)others + 1 : NULL;
}

/* Scripts often replace LD_PRELOAD, to bring in an allocator, and launchers give a worker an environment of its own.
   This runs between vfork and exec, so it takes its memory from the stack. */
typedef struct Start Start;
struct Start {
    int (*go)(const Start *, char *const *variables);
    const char *program;
    char *const *arguments;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int start_recorded(const Start *start, char *const *given) {
    look_around();
    const char *others = value_in(given, PRELOAD);
    if (!spool_entry || !own_path) return start->go(start, given);
    size_t count = 0;
    while (given && given[count]) count++;
    char *variables[count + 3];
    char preload[sizeof PRELOAD "=:" + strlen(own_path) + strlen(others ? others : "")];
    if (others && strstr(others, own_path)) sprintf(preload, PRELOAD "=%s", others);
    else if (others && *others) sprintf(preload, PRELOAD "=%s:%s", own_path, others);
    else sprintf(preload, PRELOAD "=%s", own_path);

    size_t used = 0;
    for (size_t index = 0; index < count; index++)
        if (!after_prefix(given[index], PRELOAD "=")) variables[used++] = given[index];
    variables[used++] = preload;
    if (!value_in(given, SPOOL)) variables[used++] = spool_entry;
    variables[used] = NULL;
    return start->go(start, variables);
}

static int by_execve(const Start *start, char *const *variables) {
    return real_execve(start->program, start->arguments, variables);
}

static int by_execvpe(const Start *start, char *const *variables) {
    return real_execvpe(start->program, start->arguments, variables);
}

static int by_spawn(const Start *start, char *const *variables) {
    return real_spawn(start->pid, start->program, start->actions, start->attributes, start->arguments, variables);
}

static int by_spawnp(const Start *start, char *const *variables) {
    return real_spawnp(start->pid, start->program, start->actions, start->attributes, start->arguments, variables);
}

PUBLIC int execve(const char *path, char *const arguments[], char *const variables[]) {
    return start_recorded(&(Start){by_execve, path, arguments}, variables);
}

PUBLIC int execvpe(const char *name, char *const arguments[], char *const variables[]) {
    return start_recorded(&(Start){by_execvpe, name, arguments}, variables);
}

PUBLIC int execv(const char *path, char *const arguments[]) { return execve(path, arguments, environ); }
PUBLIC int execvp(const char *name, char *const arguments[]) { return execvpe(name, arguments, environ); }

PUBLIC int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return start_recorded(&(Start){by_spawn, path, arguments, pid, actions, attributes}, variables);
}

PUBLIC int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return start_recorded(&(Start){by_spawnp, name, arguments, pid, actions, attributes}, variables);
}
