/* Under-approximates a condition that is too long to read by a box: one interval for each dim. */
#ifndef DIMGUARD_GUARDS_SUGGEST_BOX_H
#define DIMGUARD_GUARDS_SUGGEST_BOX_H

#include "guards/space/space.h"

/* A condition that implies `wanted` at the declared sizes, or false if none is found. Its short
 * conjuncts stay, and bounds replace the others. The box grows from the largest valid sizes, one
 * dim at a time. */
sym box_inside(const space *dims, sym wanted);

#endif
