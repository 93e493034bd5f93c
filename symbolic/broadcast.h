/* The size that two sizes broadcast to, in a form that stays flat however many are combined. */
#ifndef DIMGUARD_SYMBOLIC_BROADCAST_H
#define DIMGUARD_SYMBOLIC_BROADCAST_H

#include "symbolic/sym.h"

/* The condition that `from` is `to` or 1. */
sym sym_stretches_to(sym from, sym to);

/* The condition that they are equal, or one of them is 1. */
sym sym_broadcasts_with(sym a, sym b);

/* Whether the condition is that one in full, for two sizes that are never negative. */
bool sym_as_broadcast(sym condition, sym sizes[2]);

/* Their common size in its simplest provable form. That condition must have been required, since
 * from here on both are known to stretch to the result. */
sym sym_broadcast(sym a, sym b);

#endif
