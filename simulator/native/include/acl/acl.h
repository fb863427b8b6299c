/* Start-up, versions and error text of the opconform simulator. */
#ifndef OPCONFORM_SIM_ACL_H
#define OPCONFORM_SIM_ACL_H

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ACL_PKG_NAME_CANN, ACL_PKG_NAME_RUNTIME, ACL_PKG_NAME_COMPILER, ACL_PKG_NAME_HCCL, ACL_PKG_NAME_TOOLKIT,
    ACL_PKG_NAME_OPP, ACL_PKG_NAME_OPP_KERNEL, ACL_PKG_NAME_DRIVER
} aclCANNPackageName;

typedef struct {
    char version[128], majorVersion[64], minorVersion[64], releaseVersion[64], patchVersion[64], reserved[128];
} aclCANNPackageVersion;

#pragma GCC visibility push(default)

aclError aclInit(const char *configPath);
aclError aclFinalize(void);
const char *aclGetRecentErrMsg(void);
aclError aclsysGetCANNVersion(aclCANNPackageName name, aclCANNPackageVersion *version);
aclError aclsysGetVersionStr(char *pkgName, char *versionStr);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
