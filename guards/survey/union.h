/* Builds compact guards for the union of two sets of sizes. */
#ifndef DIMGUARD_GUARDS_SURVEY_UNION_H
#define DIMGUARD_GUARDS_SURVEY_UNION_H

#include "guards/space/space.h"

/* The guards of `first` that hold in both sets, plus one more if it takes that to describe the
 * union exactly within the declarations. In the scratch arena. */
guard_vec guards_of_union(const space *dims, const guard_vec *first, const guard_vec *second);

#endif
