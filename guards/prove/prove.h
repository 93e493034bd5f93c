/* From a call to the paths that must be compiled for it, or to a violation with a proven fix. */
#ifndef DIMGUARD_GUARDS_PROVE_PROVE_H
#define DIMGUARD_GUARDS_PROVE_PROVE_H

#include "guards/prove/request.h"
#include "runtime/miss.h"

typedef struct proof {
    contract terms; /* The function's, with the call's marks. In scratch(), like the paths. */
    signature *signature;
    path_vec paths;
    double trace_seconds;
    double prove_seconds;
    const survey *survey;
} proof;

/* The signature is the arena's. If `miss` is not NULL, the call has missed, and the limits on
 * recompiling apply. */
proof prove_call(const proof_subject *subject, arena *owner, const rt_miss *miss);

proof prove_request(request r, arena *owner, const rt_miss *miss);

/* The one path for just these sizes of a proven signature, or none. It has no terms and no survey.
 */
proof prove_at_sizes(tracer model, arena *owner, const signature *general, const int64_t *sizes,
                     int dim_count);

#endif
