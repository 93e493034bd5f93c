/* Removes a symbol that ranges over an interval, whose ends do not name it. Each answer errs only
 * to the side that its comment allows. */
#ifndef DIMGUARD_SYMBOLIC_ELIMINATE_H
#define DIMGUARD_SYMBOLIC_ELIMINATE_H

#include "symbolic/interval.h"

/* An interval that holds all of `a` at every value of the symbol. */
interval interval_over(interval a, const sym_symbol *symbol, interval values);

/* Holds only where the condition holds at every value of the symbol. */
sym sym_for_all(sym condition, const sym_symbol *symbol, interval values);

/* Holds wherever the conditions hold together at some value of the symbol. Rewrites the list, and
 * keeps it a list, since the constructors would fold what the environment has come to assume. */
void sym_exists(sym_vec *conditions, const sym_symbol *symbol, interval values);

/* The polynomial once a condition among its factors, and so its opposite, is known. */
sym sym_given(sym a, const sym_atom *condition, bool holds);

/* The same condition, with no arithmetic on a few conditions inside it: `(a != b) * x >= 0` becomes
 * `a == b or x >= 0`. Both solvers and people follow that better. */
sym sym_by_cases(sym condition);

#endif
