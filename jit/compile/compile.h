/* Adds variants to a function. */
#ifndef DIMGUARD_JIT_COMPILE_COMPILE_H
#define DIMGUARD_JIT_COMPILE_COMPILE_H

#include "jit/compile/specialize.h"

/* Handles a miss: compiles and publishes one variant, or with `cover` all of them. On an error the
 * function is unchanged. The caller holds the function's lock. */
dg_call_info compile_for_call(dg_function *function, dg_tensor *const *inputs, const rt_miss *miss);

/* The same for a variant that serves only the sizes of a call. */
void compile_specialized(dg_function *function, const hot_call *call);

/* How many variants dg_prepare would compile. It raises where that would fail. */
int compile_count_variants(dg_function *function, dg_tensor *const *inputs);

#endif
