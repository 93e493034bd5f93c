/* Conditions that repeat as a symbol grows, such as n % 7 != 3. Intervals say nothing about them,
 * so bisection would try every size. */
#ifndef DIMGUARD_SYMBOLIC_PERIODIC_H
#define DIMGUARD_SYMBOLIC_PERIODIC_H

#include "symbolic/sym.h"

/* True if, at each value in one period, some periodic conjunct is false. The condition must mention
 * only this symbol. */
bool periodic_refutes(sym condition, const sym_symbol *symbol);

#endif
