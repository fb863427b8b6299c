// A caller in CANN's two-phase style.
#include <cstdio>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_replication_pad1d.h"

#define CHECK(call) \
    if (int status = (call)) return std::printf("%s: %d %s", #call, status, aclGetRecentErrMsg()), 1

static aclTensor *describe(const std::vector<int64_t> &shape, void *data) {
    return aclCreateTensor(shape.data(), shape.size(), aclDataType::ACL_FLOAT, nullptr, 0, aclFormat::ACL_FORMAT_ND,
                           shape.data(), shape.size(), data);
}

int main() {
    aclrtStream stream;
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));

    std::vector<float> input = {0, 1, 2}, output(7);
    void *selfData, *outData;
    CHECK(aclrtMalloc(&selfData, 12, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMalloc(&outData, 28, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(selfData, 12, input.data(), 12, ACL_MEMCPY_HOST_TO_DEVICE));
    aclTensor *self = describe({1, 3}, selfData), *out = describe({1, 7}, outData);
    int64_t pads[] = {2, 2}, *dims;
    aclIntArray *padding = aclCreateIntArray(pads, 2);

    uint64_t workspaceSize = 0, rank;
    aclOpExecutor *executor;
    CHECK(aclnnReplicationPad1dGetWorkspaceSize(self, padding, out, &workspaceSize, &executor));
    CHECK(aclnnReplicationPad1d(nullptr, workspaceSize, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(output.data(), 28, outData, 28, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(aclGetViewShape(out, &dims, &rank));
    std::printf("%s", aclrtGetSocName());
    for (int64_t i = 0; i < dims[1]; i++) std::printf(" %g", output[i]);
    delete[] dims;

    aclDestroyTensor(self), aclDestroyTensor(out), aclDestroyIntArray(padding);
    aclrtFree(selfData), aclrtFree(outData);
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());
}
