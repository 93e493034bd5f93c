/* Conditions that repeat as a symbol grows, such as n % 7 != 3. Intervals say nothing about them,
 * so bisection would try every size. */
#ifndef DIMGUARD_SYMBOLIC_PERIODIC_H
#define DIMGUARD_SYMBOLIC_PERIODIC_H

#include "symbolic/sym.h"

/* Whether the conjuncts that repeat fail throughout one period. The condition has only this symbol.
 */
bool periodic_refutes(sym condition, const sym_symbol *symbol);

#endif
