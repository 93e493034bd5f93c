/* Making and locking a compiled function. jit/state.h has what is inside one. */
#ifndef DIMGUARD_JIT_FUNCTION_H
#define DIMGUARD_JIT_FUNCTION_H

#include <dimguard/function.h>

#include "base/arena.h"

/* As dg_compile, for the library's own use: the arena frees it, and its calls are not recorded. */
dg_function *function_new(arena *parent, dg_model *model, const dg_options *options);

/* Takes the lock until the scratch arena is cleared. Raises if the function is NULL. */
void function_lock(dg_function *function);

#endif
