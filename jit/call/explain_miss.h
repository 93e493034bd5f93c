/* Why no variant accepts a call. */
#ifndef DIMGUARD_JIT_CALL_EXPLAIN_MISS_H
#define DIMGUARD_JIT_CALL_EXPLAIN_MISS_H

#include "jit/function/function.h"
#include "runtime/miss.h"

/* The reason is NULL for a first compile. In the scratch arena. The caller holds the lock. */
rt_miss explain_miss(const dg_function *function, dg_tensor *const *inputs);

#endif
