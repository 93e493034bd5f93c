/* The guards of two sets of sizes together, in few words. */
#ifndef DIMGUARD_GUARDS_SURVEY_UNION_H
#define DIMGUARD_GUARDS_SURVEY_UNION_H

#include "guards/space/space.h"

/* Those of the host's guards that hold in both sets, and what more it takes to be exact within the
 * declarations. In the scratch arena. */
guard_vec guards_of_union(const space *dims, const guard_vec *host, const guard_vec *guest);

#endif
