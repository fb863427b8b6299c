/* Runtime functions that torch_npu calls on its way, beyond those of the headers. */
#include "sim.h"

enum { JIT_COMPILE_OPTION = 10, COMPILE_OPTIONS = 32 };

static char compile_options[COMPILE_OPTIONS][256] = {[JIT_COMPILE_OPTION] = "disable"};

#pragma GCC visibility push(default)

aclError aclSetCompileopt(unsigned option, const char *value) {
    if (option >= COMPILE_OPTIONS || !value) return ACL_ERROR_INVALID_PARAM;
    snprintf(compile_options[option], sizeof *compile_options, "%s", value);
    return ACL_SUCCESS;
}

size_t aclGetCompileoptSize(unsigned option) {
    return option < COMPILE_OPTIONS && *compile_options[option] ? strlen(compile_options[option]) + 1 : 0;
}

aclError aclGetCompileopt(unsigned option, char *value, size_t length) {
    size_t size = aclGetCompileoptSize(option);
    if (!size || !value || length < size) return ACL_ERROR_INVALID_PARAM;
    memcpy(value, compile_options[option], size);
    return ACL_SUCCESS;
}

/* The older operator interface. Succeeding here would let a test pass with nothing computed. */
aclError aclopCompileAndExecute(const char *type) {
    return sim_fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "the opconform simulator runs no aclop operator, such as %s", type);
}

aclError aclopCompileAndExecuteV2(const char *type) { return aclopCompileAndExecute(type); }

aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flag) { return aclrtCreateEventWithFlag(event, flag); }
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) { return aclrtStreamWaitEvent(stream, event); }

/* Asking counts as waiting, as it does for events. */
aclError aclrtStreamQuery(aclrtStream stream, int *pending) {
    if (!pending) return ACL_ERROR_INVALID_PARAM;
    *pending = 0;
    return aclrtSynchronizeStream(stream);
}

aclError aclGetDeviceCapability(uint32_t device, unsigned which, int64_t *value) {
    static const char *settings[] = {"AI_CORES", "VECTOR_CORES"};
    (void)device;
    if (which > 2 || !value) return ACL_ERROR_INVALID_PARAM;
    *value = which < 2 ? atoi(sim_setting(settings[which])) : 0; /* the third is the L2 cache, which is not played */
    return ACL_SUCCESS;
}

/* There is no collective communication to configure. */
int HcclSetConfig(void) { return 0; }

#pragma GCC visibility pop
