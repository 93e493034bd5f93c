/* Identifies the build of a loaded library. */
#ifndef DIMGUARD_BASE_BUILD_ID_H
#define DIMGUARD_BASE_BUILD_ID_H

#include "base/hash.h"

typedef void (*any_function)(void);

/* For the loaded library or program that contains the function: a digest of its linker build ID or,
 * without one, of all its code and constants. */
digest build_id_of(any_function member);

#endif
