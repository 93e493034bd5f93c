/* Builds compact guards for the union of two sets of sizes. */
#ifndef DIMGUARD_GUARDS_SURVEY_UNION_H
#define DIMGUARD_GUARDS_SURVEY_UNION_H

#include "guards/space/space.h"

/* The host's guards that hold in both sets, plus one more if it takes that to describe the union
 * exactly within the declarations. In the scratch arena. */
guard_vec guards_of_union(const space *dims, const guard_vec *host, const guard_vec *guest);

#endif
