/* The log of errors, where CANN would put it. Unlike CANN, it writes nothing under the home folder. */
#include "sim.h"

#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* As in CANN, lines wait in memory, and are lost if the process leaves before they are flushed. */
static char waiting[32768], file_name[64];

static bool find_log(char *path, size_t size) {
    const char *logs = getenv("ASCEND_PROCESS_LOG_PATH"), *work = getenv("ASCEND_WORK_PATH");
    if (logs && *logs) return snprintf(path, size, "%s/debug/plog/%s", logs, file_name) < (int)size;
    return work && *work && snprintf(path, size, "%s/log/debug/plog/%s", work, file_name) < (int)size;
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0750);
        *slash = '/';
    }
}

void DlogFlush(void) {
    LOCKED;
    char path[PATH_MAX];
    if (*waiting && find_log(path, sizeof path)) {
        make_parents(path);
        FILE *file = fopen(path, "ae");
        if (file) fputs(waiting, file), fclose(file);
    }
    *waiting = 0;
}

void sim_log(const char *message) {
    LOCKED;
    char moment[32];
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    if (!*file_name) {
        strftime(moment, sizeof moment, "%Y%m%d%H%M%S000", &now);
        snprintf(file_name, sizeof file_name, "plog-%d_%s.log", (int)getpid(), moment);
    }
    if (strlen(waiting) > sizeof waiting / 2) DlogFlush();
    strftime(moment, sizeof moment, "%Y-%m-%d-%H:%M:%S", &now);
    size_t used = strlen(waiting);
    snprintf(waiting + used, sizeof waiting - used, "[ERROR] SIMULATOR(%d):%s %s\n", (int)getpid(), moment, message);
}
