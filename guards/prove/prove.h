/* The prover's entry point. Given a call, it finds the paths to compile, or raises a violation that
 * offers a proven fix. */
#ifndef DIMGUARD_GUARDS_PROVE_PROVE_H
#define DIMGUARD_GUARDS_PROVE_PROVE_H

#include "guards/prove/request.h"
#include "runtime/miss.h"

typedef struct proof {
    /* The function's contract with the call's marks. It and `paths` are in scratch(). */
    size_contract contract;
    signature *signature;
    path_vec paths;
    double trace_seconds;
    double prove_seconds;
    const survey *survey;
} proof;

/* The signature is allocated in `owner`. A `miss` that is not NULL makes this a recompile, to which
 * the limits on recompiling apply. */
proof prove_call(const proof_subject *subject, arena *owner, const rt_miss *miss);

proof prove_request(request r, arena *owner, const rt_miss *miss);

/* Specialises a proven signature to exactly these sizes. The proof has one path or none, and no
 * `contract` or `survey`. */
proof prove_at_sizes(tracer model, arena *owner, const signature *general, const int64_t *sizes,
                     int dim_count);

#endif
