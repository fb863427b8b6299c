/* A vendor's aclnnConstantPadNd that accepts every call and writes nothing. */
#include <stdint.h>

int aclnnConstantPadNdGetWorkspaceSize(void *self, void *pad, void *value, void *out, uint64_t *size, void **executor) {
    *size = 0;
    *executor = 0;
    return 0;
}

int aclnnConstantPadNd(void *workspace, uint64_t size, void *executor, void *stream) { return 0; }
