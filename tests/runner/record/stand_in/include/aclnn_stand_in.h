/* The built-in operators. Their tensors have rank 1, and are float32 or, where they are rows, int32. */
#define SECOND_PHASE(op) int op(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream)

/* y = table[rows]. Neither const nor a name tells the output. */
int aclnnTakeGetWorkspaceSize(const aclTensor *table, const aclTensor *rows, const aclTensor *y,
                              uint64_t *workspaceSize, aclOpExecutor **executor);
/* cache[rows] = values */
int aclnnPutGetWorkspaceSize(const aclTensor *cache, const aclTensor *rows, const aclTensor *values,
                             uint64_t *workspaceSize, aclOpExecutor **executor);
/* The first `count` rows of out are 1, 2, 3 and so on. */
int aclnnCountGetWorkspaceSize(int64_t count, aclTensor *out, uint64_t *workspaceSize, aclOpExecutor **executor);
/* Exchanges the first elements of q and k. */
int aclnnSwapGetWorkspaceSize(const aclTensor *q, const aclTensor *k, uint64_t *workspaceSize, aclOpExecutor **executor);
int aclnnAccrueGetWorkspaceSize(const aclTensor *gradOutput, const aclTensor *output, bool counts, aclTensor *out,
    uint64_t *workspaceSize, aclOpExecutor **executor);
/* Leaves out with one element. */
int aclnnShortenGetWorkspaceSize(aclTensor *out, uint64_t *workspaceSize, aclOpExecutor **executor);
/* Takes any tensors, and does nothing. */
int aclnnLookGetWorkspaceSize(const aclTensor *x, const aclTensor *weight, const aclTensor *attenMask, aclTensor *y,
                              const aclTensorList *others, uint64_t *workspaceSize, aclOpExecutor **executor);
/* Prints its numbers and its text. There are too many of both classes for the registers. */
int aclnnEverythingGetWorkspaceSize(
    const aclTensor *x, float f0, double f1, int8_t i0, uint8_t i1, int32_t i2, bool flag, aclDataType dtype, double f2,
    double f3, double f4, double f5, double f6, double f7, uint64_t i3, char *text, float f8, int64_t i4, double f9,
    const aclScalar *scalar, const aclIntArray *ints, const aclFloatArray *floats, const aclBoolArray *bools,
    const aclScalarList *scalars, const aclIntArray *missingOptional, uint64_t *workspaceSize, aclOpExecutor **executor);
/* 1 is refused, 2 crashes in phase 1, 3 crashes in the kernel, and 4 has the stream report a fault. */
int aclnnFailGetWorkspaceSize(const aclTensor *rows, int64_t how, uint64_t *workspaceSize, aclOpExecutor **executor);
int aclnnFusedGetWorkspaceSize(const char *group, uint64_t *workspaceSize, aclOpExecutor **executor);
/* No library has it. */
int aclnnTakeV2GetWorkspaceSize(const aclTensor *table, uint64_t *workspaceSize, aclOpExecutor **executor);

SECOND_PHASE(aclnnTake);
SECOND_PHASE(aclnnCount);
SECOND_PHASE(aclnnEverything);
