/* Tells a caller of aclnnNpuFormatCast what storage to allocate. Only ND and FRACTAL_NZ are played. */
#include "sim.h"

enum { NOT_PLAYED = 361001, FRACTAL_ROWS = 16, BLOCK_BYTES = 32 };

void *_Znam(size_t bytes); /* new[], since the caller frees the shape with delete[] */

static int64_t width_for(int dtype) {
    switch (dtype) {
    case ACL_FLOAT: case ACL_INT32: case ACL_UINT32: return BLOCK_BYTES / 4;
    case ACL_FLOAT16: case ACL_BF16: return BLOCK_BYTES / 2;
    case ACL_INT8: case ACL_UINT8: case ACL_HIFLOAT8: case ACL_FLOAT8_E4M3FN: return BLOCK_BYTES;
    default: return 0;
    }
}

static bool is_plain(int64_t format) {
    return format == ACL_FORMAT_ND || format == ACL_FORMAT_NCL || format == ACL_FORMAT_NCHW || format == ACL_FORMAT_NCDHW;
}

__attribute__((visibility("default"))) aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(
    const aclTensor *srcTensor, int dstFormat, int additionalDtype, int64_t **dstShape, uint64_t *dstShapeSize,
    int *actualFormat) {
    const Tensor *source = sim_body(srcTensor, TENSOR);
    if (!source || !width_for(source->dtype) || source->rank < 2) return INVALID_ARGUMENT;
    int64_t rank = source->rank, width = width_for(additionalDtype == -1 ? source->dtype : additionalDtype);
    bool goes_in = is_plain(source->format) && dstFormat == ACL_FORMAT_FRACTAL_NZ;
    bool comes_out = source->format == ACL_FORMAT_FRACTAL_NZ && is_plain(dstFormat);
    if (!width || !(goes_in || comes_out)) return NOT_PLAYED;
    int64_t *shape = memcpy(_Znam((rank + 2) * sizeof *shape), source->shape, rank * sizeof *shape);
    if (goes_in) {
        shape[rank - 2] = (source->shape[rank - 1] + width - 1) / width;
        shape[rank - 1] = (source->shape[rank - 2] + FRACTAL_ROWS - 1) / FRACTAL_ROWS;
        shape[rank] = FRACTAL_ROWS, shape[rank + 1] = width;
    }
    *dstShape = shape, *dstShapeSize = goes_in ? rank + 2 : rank, *actualFormat = dstFormat;
    return 0;
}
