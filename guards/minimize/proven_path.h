/* What a proven path still leaves for each call to check. */
#ifndef DIMGUARD_GUARDS_MINIMIZE_PROVEN_PATH_H
#define DIMGUARD_GUARDS_MINIMIZE_PROVEN_PATH_H

#include "guards/inputs/signature.h"
#include "guards/minimize/minimize.h"
#include "guards/survey/survey.h"

/* It lives in the signature's arena, and outlasts the trace. */
typedef struct proven_path {
    signature *signature;
    guard_set guards;
    guard_vec requirements;
    VEC(int64_t) example; /* By dim; the signature may have gained dims since. */
    guard_vec settled;    /* Of guards/evidence/evidence.h, once it has been asked for. */
    bool has_settled;
} proven_path;

typedef VEC(proven_path *) proven_path_vec;

proven_path proven_path_of(signature *inputs, const path *taken, bool validates);

/* The lists below are for describing a variant, and are in the scratch arena. */

/* Names what implies a requirement on one dim, among the others on that dim alone. A chain of
 * strided layers leaves many. */
guard_vec requirements_with_implied_marked(const guard_vec *requirements);

/* The assertions on data. */
guard_vec path_run_time_checks(const path *taken);

/* An equality for each dim that the auto policy let vary and the path fixes. */
guard_vec path_auto_dims_made_constant(const space *dims, const path *taken);

#endif
