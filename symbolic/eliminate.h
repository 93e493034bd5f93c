/* Quantifier elimination: removes a symbol that ranges over an interval, whose bounds must not
 * mention the symbol. Results are approximate, in the direction that each function states. */
#ifndef DIMGUARD_SYMBOLIC_ELIMINATE_H
#define DIMGUARD_SYMBOLIC_ELIMINATE_H

#include "symbolic/interval.h"

/* An interval that contains `a` for every value of the symbol. */
interval interval_over(interval a, const sym_symbol *symbol, interval values);

/* A sufficient condition for `condition` to hold at every value of the symbol. */
sym sym_for_all(sym condition, const sym_symbol *symbol, interval values);

/* Replaces the list with necessary conditions for all of its members to hold at some value of the
 * symbol. The result stays a list because sym_and would fold away what the environment already
 * assumes. */
void sym_exists(sym_vec *conditions, const sym_symbol *symbol, interval values);

/* The polynomial `a`, with `condition` and its negation replaced by constants among its factors. */
sym sym_assuming(sym a, const sym_atom *condition, bool holds);

/* An equivalent condition in which case splits replace arithmetic on conditions, up to a small
 * depth: `(a != b) * x >= 0` becomes `a == b or x >= 0`. That is easier for solvers and for
 * people. */
sym sym_by_cases(sym condition);

#endif
