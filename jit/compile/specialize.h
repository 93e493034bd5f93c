/* From a general variant and sizes that it serves, to the path for those sizes alone. */
#ifndef DIMGUARD_JIT_COMPILE_SPECIALIZE_H
#define DIMGUARD_JIT_COMPILE_SPECIALIZE_H

#include "guards/prove/prove.h"
#include "jit/function/function.h"

/* A call's sizes, by the dims of the variant that served it. */
typedef struct hot_call {
    const rt_program *program; /* Only to find the variant by, which may be gone. */
    const int64_t *sizes;
    int dim_count;
} hot_call;

/* It has no path if the variant is gone, serves one size only or does more than give new outputs,
 * or if the sizes have one of their own already. The signature is the arena's. The caller holds the
 * function's lock. */
proof prove_specialized(const dg_function *function, arena *owner, const hot_call *call);

#endif
