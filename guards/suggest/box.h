/* A plain subset of a condition that is too long to read: one interval for each dim. */
#ifndef DIMGUARD_GUARDS_SUGGEST_BOX_H
#define DIMGUARD_GUARDS_SUGGEST_BOX_H

#include "guards/space/space.h"

/* Bounds on the dims of `wanted` under which all declared sizes meet it, or false if none are
 * found. The box grows from the largest valid sizes, one dim at a time. */
sym box_inside(const space *dims, sym wanted);

#endif
