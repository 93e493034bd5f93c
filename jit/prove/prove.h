/* From a call to the paths that must be compiled for it, or to a violation with a proven fix. */
#ifndef DIMGUARD_JIT_PROVE_PROVE_H
#define DIMGUARD_JIT_PROVE_PROVE_H

#include "jit/function.h"

typedef struct proof {
    contract
        terms; /* The function's, with the call's marks. In the scratch arena, like the paths. */
    plan *plan;
    path_vec paths;
    double trace_seconds;
    double prove_seconds;
} proof;

/* `inputs` may be NULL. The plan is the arena's. If `reason` is not NULL, the call has missed for
 * that reason, and the limits on recompiling apply. The caller holds the function's lock. */
proof prove_call(dg_function *function, arena *owner, dg_tensor *const *inputs, const char *reason);

/* The violation of a call whose sizes fail this declaration. */
dg_error out_of_bounds_error(const space *dims, const guard *failed, const int64_t *point);

#endif
