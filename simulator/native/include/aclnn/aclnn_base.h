/* What every operator header of the opconform simulator includes. */
#ifndef OPCONFORM_SIM_ACLNN_BASE_H
#define OPCONFORM_SIM_ACLNN_BASE_H

#include "acl_meta.h"

#define ACLNN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnInit(const char *configPath);
ACLNN_API aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif
#endif
