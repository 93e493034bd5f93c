/* Specialises a general variant: proves a path for one call's exact sizes. */
#ifndef DIMGUARD_JIT_COMPILE_SPECIALIZE_H
#define DIMGUARD_JIT_COMPILE_SPECIALIZE_H

#include "guards/prove/prove.h"
#include "jit/function/function.h"

/* A call's sizes, by the dims of the variant that served it. */
typedef struct hot_call {
    const rt_program *program; /* Only a key to find the variant, which may have been freed. */
    const int64_t *sizes;
    int dim_count;
} hot_call;

/* The proof has no path if the variant is gone, is already static, or has effects beyond new
 * outputs, or if those sizes have a variant already. The arena owns the signature. The caller holds
 * the function's lock. */
proof prove_specialized(const dg_function *function, arena *owner, const hot_call *call);

#endif
