/* The elements of a small integer input, such as an offset, may be traced as dims (DIM_ELEMENT).
 * The caller must meet the requirements on them, but at some sizes no value does, which limits the
 * dims. */
#ifndef DIMGUARD_GUARDS_RISKS_ELEMENT_LIMITS_H
#define DIMGUARD_GUARDS_RISKS_ELEMENT_LIMITS_H

#include "guards/risks/limits.h"

/* Adds, for each dim, the range outside which no values of the elements meet the requirements. */
void limits_add_from_elements(const space *dims, const path *taken, path_limits *result);

#endif
