/* Environments for regions, which run only if the data says so. What a region requires holds only
 * inside it, so it has an environment of its own, and there every requirement is an assertion. */
#ifndef DIMGUARD_SYMBOLIC_NESTED_H
#define DIMGUARD_SYMBOLIC_NESTED_H

#include "symbolic/env.h"

/* It has a given symbol for each of the outer one's but indices. Its facts are the outer one's, and
 * the condition under which the region is entered. */
sym_env *sym_env_nested(arena *owner, const sym_env *outer, sym entered);

/* A given symbol that has no example, such as a loop's turn. Its name is made unique. */
sym sym_new_given(sym_env *nested, const char *name, sym_range range);

/* An expression of the outer environment in the nested one. */
sym sym_inward(sym_env *nested, sym a);

/* The other way. `own`, which may be NULL, becomes `own_value`. False if `a` has any other symbol
 * that means nothing outside. */
bool sym_outward(sym a, const sym_symbol *own, sym own_value, sym *out);

/* Records the nested environment's guards in the outer one, since they choose the variant. */
void sym_pass_guards_out(const sym_env *nested);

#endif
