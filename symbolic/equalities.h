/* Removes the symbols that a condition's own equalities define, so that a search has fewer. */
#ifndef DIMGUARD_SYMBOLIC_EQUALITIES_H
#define DIMGUARD_SYMBOLIC_EQUALITIES_H

#include "symbolic/sym.h"

typedef struct reduction {
    sym condition; /* It can be satisfied exactly if the original can. */
    sym_symbol_vec removed;
    sym_vec values; /* Of each of those, in the symbols that are left. */
} reduction;

/* By conjuncts of the form x == k * y + c, where k may be 0. False if there are none, or if a
 * coefficient would overflow. The lists are in the scratch arena. */
bool reduce_by_equalities(sym condition, reduction *out);

#endif
