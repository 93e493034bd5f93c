/* From a call to the paths that must be compiled for it, or to a violation with a proven fix. */
#ifndef DIMGUARD_JIT_PROVE_PROVE_H
#define DIMGUARD_JIT_PROVE_PROVE_H

#include "jit/prove/request.h"
#include "runtime/miss.h"

typedef struct proof {
    contract terms; /* The function's, with the call's marks. In scratch(), like the paths. */
    plan *plan;
    path_vec paths;
    double trace_seconds;
    double prove_seconds;
    const survey *survey;
} proof;

/* `inputs` may be NULL. The plan is the arena's. If `miss` is not NULL, the call has missed, and
 * the limits on recompiling apply. The caller holds the function's lock. */
proof prove_call(dg_function *function, arena *owner, dg_tensor *const *inputs,
                 const rt_miss *miss);

proof prove_request(request r, arena *owner, dg_tensor *const *inputs, const rt_miss *miss);

#endif
