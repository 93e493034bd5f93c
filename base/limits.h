/* Limits that several layers enforce. docs/limits.md lists these and the rest. */
#ifndef DIMGUARD_BASE_LIMITS_H
#define DIMGUARD_BASE_LIMITS_H

#include <stdint.h>

/* The size limit of one tensor, even if it is never stored, and of one block of a call's
 * workspace. */
#define LIMIT_GIB 256
#define LIMIT_BYTES ((int64_t)LIMIT_GIB << 30)

/* Raises DG_ERROR_LIMIT above that limit. `what` names the object, as in "a tensor". */
void limit_bytes(const char *what, int64_t bytes);

#endif
