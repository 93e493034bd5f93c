/* What has been proven of a function's paths, laid out for people and for other solvers. A path's
 * id is its variant's. Results are in the scratch arena unless an owner is given. */
#ifndef DIMGUARD_GUARDS_EVIDENCE_EVIDENCE_H
#define DIMGUARD_GUARDS_EVIDENCE_EVIDENCE_H

#include "guards/minimize/proven_path.h"
#include "guards/survey/tracing.h"

/* The branches and requirements that the path's declarations decide. */
guard_vec evidence_settled(tracer model, proven_path *subject);

/* Whether some path accepts every declared size, or else a size that none does. */
dg_coverage evidence_coverage(arena *owner, const declarations *declared,
                              const proven_path_vec *paths);

/* SMT-LIB scripts in which every check-sat is unsat. */
const char *evidence_of_path(tracer model, proven_path *subject, int id);
const char *evidence_of_paths(tracer model, const declarations *declared,
                              const proven_path_vec *paths);

#endif
