/* Making, resetting and freeing a compiled function with all its parts. */
#ifndef DIMGUARD_JIT_LIFECYCLE_H
#define DIMGUARD_JIT_LIFECYCLE_H

#include <dimguard/function.h>

#include "base/arena.h"

/* As dg_compile, for the library's own use: the arena frees it, and its calls are not recorded. */
dg_function *function_open(arena *parent, dg_model *model, const dg_options *options);

#endif
