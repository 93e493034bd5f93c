/* Substitutes away the symbols that a condition's equalities define, to shrink the search space. */
#ifndef DIMGUARD_SYMBOLIC_EQUALITIES_H
#define DIMGUARD_SYMBOLIC_EQUALITIES_H

#include "symbolic/sym.h"

typedef struct reduction {
    sym condition; /* Satisfiable if and only if the original is. */
    sym_symbol_vec removed;
    sym_vec values; /* The value of each removed symbol, in terms of the remaining ones. */
} reduction;

/* Substitutes using conjuncts of the form x == k * y + c, where k may be 0. False if there are
 * none, or if a coefficient would overflow. The lists are in the scratch arena. */
bool reduce_by_equalities(sym condition, reduction *out);

#endif
