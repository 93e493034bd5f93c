/* A small integer input, such as an offset, may be followed as if its elements were dims. What is
 * required of them is the caller's to meet, but some sizes leave no value that would. */
#ifndef DIMGUARD_GUARDS_RISKS_ELEMENT_LIMITS_H
#define DIMGUARD_GUARDS_RISKS_ELEMENT_LIMITS_H

#include "guards/risks/limits.h"

/* Adds the range of each dim outside which no values of the elements meet the requirements. */
void limits_add_those_of_elements(const space *dims, const path *taken, path_limits *found);

#endif
