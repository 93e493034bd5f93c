/* Reports what has been proven of a function's paths, as lists for people and as SMT-LIB for other
 * solvers. A path has its variant's id. Results are in the scratch arena unless an owner is
 * given. */
#ifndef DIMGUARD_GUARDS_EVIDENCE_EVIDENCE_H
#define DIMGUARD_GUARDS_EVIDENCE_EVIDENCE_H

#include "guards/minimize/proven_path.h"
#include "guards/survey/tracing.h"

/* The branches and requirements that needed no guard, because the declarations decide them. */
guard_vec evidence_settled(tracer model, proven_path *proven);

/* Whether every declared size is accepted by some path, or else a size that is not. */
dg_coverage evidence_coverage(arena *owner, const declarations *declared,
                              const proven_path_vec *paths);

/* SMT-LIB scripts in which every check-sat is unsat. */
const char *evidence_of_path(tracer model, proven_path *proven, int id);
const char *evidence_of_paths(tracer model, const declarations *declared,
                              const proven_path_vec *paths);

#endif
