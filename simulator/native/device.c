/* Start-up, versions, cards and their contexts. */
#include "sim.h"

#include <ctype.h>

static Device devices[MAX_CARDS];
static int device_count = -1;
static bool initialised;
static int64_t process_options[3];
static __thread Device *current;

static bool only_saturates(void) { return *sim_setting("ONLY_SATURATES") == '1'; }

static void add_device(int physical) {
    char id[16];
    snprintf(id, sizeof id, "%d", physical);
    bool has_faults = !*sim_setting("FAULT_CARDS") || sim_listed("FAULT_CARDS", id);
    bool saturates = only_saturates() || (has_faults && sim_listed("FAULTS", "saturation"));
    devices[device_count++] = (Device){
        .physical = physical,
        .sick = sim_listed("SICK", id),
        .overflow = saturates ? ACL_RT_OVERFLOW_MODE_SATURATION : ACL_RT_OVERFLOW_MODE_INFNAN,
    };
}

static int count_devices(void) {
    if (device_count >= 0) return device_count;
    device_count = 0;
    int cards = *sim_setting("DEVICES") ? atoi(sim_setting("DEVICES")) : 1;
    if (cards > MAX_CARDS) cards = MAX_CARDS;
    char *visible = getenv("ASCEND_RT_VISIBLE_DEVICES");
    if (!visible) {
        for (int card = 0; card < cards; card++) add_device(card);
        return device_count;
    }
    /* As in CANN, the list ends silently at whatever is not a valid id, and must ascend. */
    while (isdigit((unsigned char)*visible)) {
        long card = strtol(visible, &visible, 10);
        if (card >= cards) break;
        if (device_count && card <= devices[device_count - 1].physical) return device_count = 0;
        add_device((int)card);
        if (*visible++ != ',') break;
    }
    return device_count;
}

static Device *find_device(int32_t id) { return id >= 0 && id < count_devices() ? &devices[id] : NULL; }

static aclError bad_device(int32_t id) {
    return sim_fail(ACL_ERROR_RT_INVALID_DEVICEID, "device %d is not among the %d visible", id, count_devices());
}

static aclError null_pointer(void) { return sim_fail(ACL_ERROR_INVALID_PARAM, "a pointer argument is null"); }

Device *sim_device(void) { return current && current->references ? current : NULL; }
aclError sim_no_device(void) { return sim_fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no current device"); }

aclError sim_poisoned(const Device *device) {
    return sim_fail(device->poisoned, "the context of device %d is unusable after a kernel fault", device->physical);
}

aclError aclInit(const char *configPath) {
    LOCKED;
    (void)configPath;
    if (initialised) return ACL_ERROR_REPEAT_INITIALIZE;
    initialised = true;
    return ACL_SUCCESS;
}

aclError aclFinalize(void) {
    LOCKED;
    if (!initialised) return sim_fail(ACL_ERROR_UNINITIALIZE, "aclInit was not called");
    initialised = false;
    for (int id = 0; id < device_count; id++) sim_close_default_stream(&devices[id]);
    DlogFlush();
    sim_write_stats();
    sim_stop_helper();
    return ACL_SUCCESS;
}

const char *aclrtGetSocName(void) { return sim_setting("SOC"); }

aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch) {
    if (!major || !minor || !patch) return null_pointer();
    *major = 1, *minor = 16, *patch = 0; /* of the interface, not of CANN */
    return ACL_SUCCESS;
}

aclError aclsysGetVersionStr(char *pkgName, char *versionStr) {
    if (!pkgName || !versionStr) return null_pointer();
    snprintf(versionStr, 128, "%s", sim_setting(strcmp(pkgName, "driver") ? "CANN" : "DRIVER"));
    return ACL_SUCCESS;
}

aclError aclsysGetCANNVersion(aclCANNPackageName name, aclCANNPackageVersion *version) {
    if (!version) return null_pointer();
    memset(version, 0, sizeof *version);
    aclsysGetVersionStr(name == ACL_PKG_NAME_DRIVER ? "driver" : "runtime", version->version);
    sscanf(version->version, "%63[^.].%63[^.].%63[^.].%63s", version->majorVersion, version->minorVersion,
           version->releaseVersion, version->patchVersion);
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    LOCKED;
    if (!count) return null_pointer();
    *count = count_devices();
    return *count ? ACL_SUCCESS : sim_fail(ACL_ERROR_RT_NO_DEVICE, "no device is visible");
}

aclError aclrtSetDevice(int32_t deviceId) {
    LOCKED;
    Device *device = find_device(deviceId);
    if (!device) return bad_device(deviceId);
    aclError status = sim_start_helper();
    if (status) return status;
    device->references++;
    current = device;
    return ACL_SUCCESS;
}

aclError aclrtGetDevice(int32_t *deviceId) {
    LOCKED;
    if (!deviceId) return null_pointer();
    if (!sim_device()) return ACL_ERROR_RT_CONTEXT_NULL; /* callers probe with this, so it leaves no message */
    *deviceId = (int32_t)(current - devices);
    return ACL_SUCCESS;
}

static aclError reset_device(int32_t id, bool force) {
    Device *device;
    {
        LOCKED;
        if (!(device = find_device(id))) return bad_device(id);
        if (!device->references) return sim_no_device();
        if (!force && device->references > 1) return device->references--, ACL_SUCCESS;
        current = device;
    }
    if (!device->poisoned) aclrtSynchronizeDevice(); /* a reset waits for unfinished work, so it can hang */
    LOCKED;
    sim_close_default_stream(device);
    device->references = device->poisoned = 0;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t deviceId) { return reset_device(deviceId, false); }
aclError aclrtResetDeviceForce(int32_t deviceId) { return reset_device(deviceId, true); }

aclError aclrtQueryDeviceStatus(int32_t deviceId, aclrtDeviceStatus *status) {
    LOCKED;
    if (!status) return null_pointer();
    if (!find_device(deviceId)) return bad_device(deviceId);
    *status = devices[deviceId].sick ? ACL_RT_DEVICE_STATUS_ABNORMAL : ACL_RT_DEVICE_STATUS_NORMAL;
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *context) {
    if (!context) return null_pointer();
    return (*context = sim_device()) ? ACL_SUCCESS : sim_no_device();
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    LOCKED;
    for (int id = 0; id < device_count; id++)
        if (context == &devices[id]) return current = context, ACL_SUCCESS;
    return sim_fail(ACL_ERROR_INVALID_PARAM, "not a context");
}

static aclError access_option(int64_t *options, aclSysParamOpt opt, int64_t *value, bool set) {
    LOCKED;
    if ((unsigned)opt > ACL_OPT_STRONG_CONSISTENCY) return sim_fail(ACL_ERROR_INVALID_PARAM, "no option %d", opt);
    if (!value) return null_pointer();
    if (set) options[opt] = *value;
    else *value = options[opt];
    return ACL_SUCCESS;
}

aclError aclrtSetSysParamOpt(aclSysParamOpt opt, int64_t value) {
    return access_option(process_options, opt, &value, true);
}

aclError aclrtGetSysParamOpt(aclSysParamOpt opt, int64_t *value) {
    return access_option(process_options, opt, value, false);
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value) {
    return sim_device() ? access_option(current->options, opt, &value, true) : sim_no_device();
}

aclError aclrtCtxGetSysParamOpt(aclSysParamOpt opt, int64_t *value) {
    return sim_device() ? access_option(current->options, opt, value, false) : sim_no_device();
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
    if (!sim_device()) return sim_no_device();
    if ((unsigned)mode > ACL_RT_OVERFLOW_MODE_INFNAN) return sim_fail(ACL_ERROR_INVALID_PARAM, "no mode %d", mode);
    if (mode == ACL_RT_OVERFLOW_MODE_INFNAN && only_saturates())
        return sim_fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "%s has only the saturation mode", sim_setting("SOC"));
    current->overflow = mode;
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceSatMode(aclrtFloatOverflowMode *mode) {
    if (!mode) return null_pointer();
    if (!sim_device()) return sim_no_device();
    *mode = current->overflow;
    return ACL_SUCCESS;
}

/* A simulated kernel has no time limit of its own: a hang lasts until the caller gives up. */
aclError aclrtSetOpExecuteTimeOut(uint32_t seconds) { return (void)seconds, ACL_SUCCESS; }
aclError aclrtSetOpExecuteTimeOutWithMs(uint32_t milliseconds) { return (void)milliseconds, ACL_SUCCESS; }
