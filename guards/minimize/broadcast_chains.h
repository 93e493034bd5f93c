/* Simplifies the requirements of a chain of broadcasts. Each link (one broadcast's requirement)
 * constrains all the sizes before it, so their total text is quadratic in their number, though
 * their conjunction is simple. */
#ifndef DIMGUARD_GUARDS_MINIMIZE_BROADCAST_CHAINS_H
#define DIMGUARD_GUARDS_MINIMIZE_BROADCAST_CHAINS_H

#include "guards/space/guard.h"

/* An equivalent list of requirements, in the scratch arena. In a long chain, all links but the
 * first few are replaced by one, at the position of the last. It says that each size is either the
 * chain's result or 1. */
guard_vec broadcast_chains_joined(const guard_vec *requirements);

#endif
