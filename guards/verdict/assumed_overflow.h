/* Checks that the assumptions can be evaluated without overflow at all sizes that satisfy them. A
 * guard that overflows fails, so a call at such sizes would be refused although they are
 * declared. */
#ifndef DIMGUARD_GUARDS_VERDICT_ASSUMED_OVERFLOW_H
#define DIMGUARD_GUARDS_VERDICT_ASSUMED_OVERFLOW_H

#include "guards/space/space.h"

/* Raises DG_ERROR_OVERFLOW unless the absence of overflow is proven. An assumption on an unbounded
 * dim is left to run time. */
void space_expect_assumptions_fit(const space *dims);

#endif
