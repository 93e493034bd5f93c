/* The size that two sizes broadcast to, in a form that stays flat however many are combined. */
#ifndef DIMGUARD_SYMBOLIC_BROADCAST_H
#define DIMGUARD_SYMBOLIC_BROADCAST_H

#include "symbolic/sym.h"

/* The condition that `from` is `to` or 1. */
sym sym_broadcasts_to(sym from, sym to);

/* The condition that `a` and `b` are equal, or that one of them is 1. */
sym sym_broadcasts_with(sym a, sym b);

/* Whether the condition is an unsimplified sym_broadcasts_with of two non-negative sizes. If so,
 * `sizes` receives them. */
bool sym_as_broadcast(sym condition, sym sizes[2]);

/* The broadcast size, in its simplest provable form. The caller must have required
 * sym_broadcasts_with(a, b), because later queries assume that both broadcast to the result. */
sym sym_broadcast(sym a, sym b);

#endif
