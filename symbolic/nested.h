/* Nested environments, for the bodies of run-time branches and loops (regions). A body may not run,
 * so its requirements hold only inside it. Each body therefore has its own environment, in which
 * every requirement is recorded as an assertion. */
#ifndef DIMGUARD_SYMBOLIC_NESTED_H
#define DIMGUARD_SYMBOLIC_NESTED_H

#include "symbolic/env.h"

/* The new environment has a copy of each outer symbol except the indices. Its facts are the outer
 * facts, and `entered`, the condition under which the body runs. */
sym_env *sym_env_nested(arena *owner, const sym_env *outer, sym entered);

/* A symbol that is known on entry to the body but has no example value, such as a loop counter. Its
 * name is made unique. */
sym sym_new_entry_symbol(sym_env *nested, const char *name, sym_range range);

/* Translates an expression from the outer environment into the nested one. */
sym sym_to_nested(sym_env *nested, sym a);

/* Translates an expression to the outer environment. The local symbol `local`, which may be NULL,
 * becomes `local_value`. False if `a` has any other local symbol. */
bool sym_to_outer(sym a, const sym_symbol *local, sym local_value, sym *out);

/* Records the nested environment's guards in the outer one, since they choose the variant. */
void sym_hoist_guards(const sym_env *nested);

#endif
