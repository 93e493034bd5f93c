/* Making, resetting and freeing a compiled function with all its parts. */
#ifndef DIMGUARD_JIT_LIFECYCLE_H
#define DIMGUARD_JIT_LIFECYCLE_H

#include <dimguard/function.h>

#include "base/arena.h"

/* As dg_compile, for the library's own use: `parent` frees it, and DIMGUARD_RECORD does not record
 * its calls. */
dg_function *function_open(arena *parent, dg_model *model, const dg_options *options);

#endif
