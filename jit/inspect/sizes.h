/* The dims of a function by name. The caller holds its lock. */
#ifndef DIMGUARD_JIT_INSPECT_SIZES_H
#define DIMGUARD_JIT_INSPECT_SIZES_H

#include "jit/function.h"

/* The sizes that the inputs give to the dims. If `inputs` is NULL, all known dims with sizes of -1.
 */
dg_dim_sizes sizes_of_call(arena *owner, const dg_function *function, dg_tensor *const *inputs);

#endif
