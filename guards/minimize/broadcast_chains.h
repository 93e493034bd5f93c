/* Each link in a chain of broadcasts requires something of all the sizes before it, so the links'
 * text grows with the square of their number. Together they say something plain. */
#ifndef DIMGUARD_GUARDS_MINIMIZE_BROADCAST_CHAINS_H
#define DIMGUARD_GUARDS_MINIMIZE_BROADCAST_CHAINS_H

#include "guards/space/guard.h"

/* Requirements that hold at the same sizes. All but the first few links of a long chain become one,
 * in the place of the last: that each size is the result or 1. In the scratch arena. */
guard_vec broadcast_chains_joined(const guard_vec *requirements);

#endif
