/* A linked program. `linked N` makes one of its calls N more times, and says on stderr what each took, and its memory. */
#include "cann.h"
#include "include/aclnn_stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#pragma weak aclnnTakeV2GetWorkspaceSize
enum { FLOAT = 0, INT32 = 3, DOUBLE = 11, ND = 2, ROWS = 4 };

static uint64_t workspace;
static aclOpExecutor *executor;
static void *table, *rows, *y;

static aclTensor *row_of(int64_t length, int dtype, void *data) {
    return aclCreateTensor(&length, 1, dtype, NULL, 0, ND, &length, 1, data);
}

static void take(void) {
    aclTensor *tensors[] = {row_of(8, FLOAT, table), row_of(ROWS, INT32, rows), row_of(ROWS, FLOAT, y)};
    aclnnTakeGetWorkspaceSize(tensors[0], tensors[1], tensors[2], &workspace, &executor);
    aclnnTake(NULL, 0, executor, NULL);
    for (int index = 0; index < 3; index++) aclDestroyTensor(tensors[index]);
}

static long resident_kilobytes(void) {
    char line[100];
    long found = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &found);
    fclose(status);
    return found;
}

static void repeat(long times) {
    clock_t start = clock();
    for (long index = 0; index < times; index++) take();
    fprintf(stderr, "each %f us, %ld kB\n", 1e6 * (clock() - start) / CLOCKS_PER_SEC / times, resident_kilobytes());
}

int main(int count, char **words) {
    float values[8] = {0.5, 1.25, 2.5, 3.75, 5, 6.25, 7.5, 8.75};
    aclrtMalloc(&table, sizeof values, 0);
    aclrtMalloc(&rows, sizeof values, 0);
    aclrtMalloc(&y, sizeof values, 0);
    aclrtMemcpy(table, sizeof values, values, sizeof values, 1);

    aclnnCountGetWorkspaceSize(ROWS, row_of(ROWS, INT32, rows), &workspace, &executor);
    aclnnCount(NULL, 0, executor, NULL);
    take();
    aclnnEverythingGetWorkspaceSize(NULL, 0.5f, 1.5, -3, 200, -70000, true, 27, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, UINT64_MAX, "BSND",
                                    8.5f, INT64_MIN, 9.5, aclCreateScalar(&(double){0.1}, DOUBLE),
                                    aclCreateIntArray((int64_t[]){-1, 2}, 2), NULL, NULL, NULL, NULL, &workspace, &executor);
    aclnnEverything(NULL, 0, executor, NULL);
    if (count > 1) repeat(atol(words[1]));

    aclrtSynchronizeStream(NULL);
    aclrtMemcpy(values, sizeof values, y, sizeof values, 2);
    printf("%g %g, and %s V2\n", values[0], values[ROWS - 1], aclnnTakeV2GetWorkspaceSize ? "a" : "no");
}
