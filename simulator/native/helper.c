/* The process that holds the NumPy half, and the conversation with it. */
#include "sim.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELPER_SOCKET = 3, HELPER_MEMORY = 4 };

static int channel = -1;
static pid_t helper;
static char *last_planned; /* NULL once the helper has heard of another call, or has failed */
static int last_card;

/* The helper ends when the socket closes, so a forked child must not keep it open. */
static void close_channel(void) {
    if (channel >= 0) close(channel);
    channel = -1;
    free(last_planned);
    last_planned = NULL;
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, close_channel); }

static int spawn(int socket, int memory) {
    /* Copies above the targets, so that neither dup2 overwrites the other's source. */
    int high_socket = fcntl(socket, F_DUPFD_CLOEXEC, 10), high_memory = fcntl(memory, F_DUPFD_CLOEXEC, 10);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, high_socket, HELPER_SOCKET);
    posix_spawn_file_actions_adddup2(&files, high_memory, HELPER_MEMORY);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, "/dev/null", O_WRONLY, 0);
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 34 /* otherwise launch.py closes them */
    posix_spawn_file_actions_addclosefrom_np(&files, HELPER_MEMORY + 1);
#endif
    /* Ctrl-C reaches the whole process group, and what it means is for the caller to decide. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const char *command[] = {sim_setting("PYTHON"), sim_setting("LAUNCHER"), sim_setting("SOC"), sim_setting("CANN"), NULL};
    int error = posix_spawn(&helper, command[0], &files, &attributes, (char **)command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(high_socket), close(high_memory);
    return error;
}

aclError sim_start_helper(void) {
    if (helper) return ACL_SUCCESS;
    int pair[2], memory = sim_memory_file();
    if (memory < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return sim_fail(ACL_ERROR_RT_DEV_SETUP_ERROR, "cannot set up the simulated device: %s", strerror(errno));
    int error = spawn(pair[1], memory);
    close(pair[1]);
    channel = pair[0];
    if (!error) return ACL_SUCCESS;
    close_channel();
    helper = 0;
    return sim_fail(ACL_ERROR_RT_DEV_SETUP_ERROR, "cannot start %s: %s", sim_setting("PYTHON"), strerror(error));
}

void sim_stop_helper(void) {
    if (channel < 0) return;
    close_channel();
    if (waitpid(helper, NULL, WNOHANG) == 0) { /* still our child, so the id is still its own */
        kill(helper, SIGKILL);
        while (waitpid(helper, NULL, 0) < 0 && errno == EINTR) continue;
    }
    helper = 0;
}

static bool transfer(void *buffer, size_t size, bool sending) {
    for (char *at = buffer; size;) {
        ssize_t done = sending ? send(channel, at, size, MSG_NOSIGNAL) : recv(channel, at, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        at += done, size -= done;
    }
    return true;
}

static bool send_request(const char *verb, const Request *request, const Device *device, bool saturate) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "[\"%s\",%d,%d,[", verb, device->physical, saturate);
    sim_print_address(out, request->workspace, device);
    for (size_t i = 0; i < request->tensors; i++) fputc(',', out), sim_print_address(out, request->addresses[i], device);
    fprintf(out, "]]\t%s\n", request->text);
    fclose(out);
    bool sent = transfer(text, size, true);
    free(text);
    return sent;
}

/* An injected crash happens here, in the caller, as a real one would. It leaves no core file. */
static void crash(Action action) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (action == ABORT) abort();
    raise(SIGSEGV);
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

bool sim_was_last_planned(const Request *request, const Device *device) {
    return last_planned && last_card == device->physical && !strcmp(last_planned, request->text);
}

static void note_planned(const char *verb, const Request *request, const Device *device, Reply reply) {
    bool went_well = !reply.status && !reply.action;
    if (went_well && sim_was_last_planned(request, device)) return;
    free(last_planned);
    last_planned = went_well && !strcmp(verb, "plan") ? strdup(request->text) : NULL;
    last_card = device->physical;
}

/* If `shapes` is given, it receives the shapes that the kernel changed, for the caller to free. */
Reply sim_ask(const char *verb, const Request *request, const Device *device, bool saturate, int64_t **shapes) {
    Reply reply = {0};
    bool answered = send_request(verb, request, device, saturate) && transfer(&reply, sizeof reply, false);
    size_t shape_bytes = answered ? reply.shape_words * sizeof(int64_t) : 0;
    size_t rest_bytes = answered ? shape_bytes + reply.message_bytes : 0;
    char *rest = sim_allocate(rest_bytes + 1);
    if (!answered || !transfer(rest, rest_bytes, false))
        reply = (Reply){.status = sim_fail(ACL_ERROR_RT_SOCKET_CLOSE, "the simulator's helper process has ended")};
    else if (reply.status)
        sim_fail((int)reply.status, "%s", rest + shape_bytes);
    if (reply.action == SEGFAULT || reply.action == ABORT) {
        fprintf(stderr, "%s\n", rest + shape_bytes);
        sim_log(rest + shape_bytes);
        DlogFlush(); /* as CANN's own handler of such signals leaves a trace */
        crash((Action)reply.action);
    }
    note_planned(verb, request, device, reply);
    if (shapes) *shapes = (int64_t *)rest;
    else free(rest);
    return reply;
}
