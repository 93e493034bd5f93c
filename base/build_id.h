/* Tells one build of a library from another. */
#ifndef DIMGUARD_BASE_BUILD_ID_H
#define DIMGUARD_BASE_BUILD_ID_H

#include "base/hash.h"

typedef void (*any_function)(void);

/* Of the loaded library or program that holds the function: its linker's build ID, or without one,
 * all of its code and constants. */
digest build_id_of(any_function member);

#endif
