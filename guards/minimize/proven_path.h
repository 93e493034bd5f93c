/* The run-time checks that remain for a proven path. */
#ifndef DIMGUARD_GUARDS_MINIMIZE_PROVEN_PATH_H
#define DIMGUARD_GUARDS_MINIMIZE_PROVEN_PATH_H

#include "guards/inputs/signature.h"
#include "guards/minimize/minimize.h"
#include "guards/survey/survey.h"

/* Lives in the signature's arena, and outlasts the trace. */
typedef struct proven_path {
    signature *signature;
    guard_set guards;
    guard_vec requirements;
    VEC(int64_t) example; /* The traced sizes, by dim. The signature may have gained dims since. */
    guard_vec settled;    /* The cached result of evidence_settled. */
    bool has_settled;
} proven_path;

typedef VEC(proven_path *) proven_path_vec;

proven_path proven_path_of(signature *inputs, const path *taken, bool validates);

/* The lists below are for describing a variant, and are in the scratch arena. */

/* A copy with `implied_by` set on each single-dim requirement that others on that dim imply. A
 * chain of strided layers leaves many such. */
guard_vec requirements_with_implied_marked(const guard_vec *requirements);

/* The assertions on data. */
guard_vec path_run_time_checks(const path *taken);

/* An equality for each dim that the auto policy made dynamic but the path fixes to one size. */
guard_vec path_auto_dims_made_constant(const space *dims, const path *taken);

#endif
