/* Whether the assumptions can be evaluated at all the sizes that satisfy them. A guard that
 * overflows fails, so a call at such sizes would be refused although they are declared. */
#ifndef DIMGUARD_GUARDS_VERDICT_ASSUMED_OVERFLOW_H
#define DIMGUARD_GUARDS_VERDICT_ASSUMED_OVERFLOW_H

#include "guards/space/space.h"

/* Raises DG_ERROR_OVERFLOW unless that is proven. An assumption on a dim that has no bound is left
 * to each call. */
void space_expect_assumptions_fit(const space *subject);

#endif
