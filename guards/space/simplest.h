/* Simplifies conditions on the dims for people to read. Results are in the scratch arena. */
#ifndef DIMGUARD_GUARDS_SPACE_SIMPLEST_H
#define DIMGUARD_GUARDS_SPACE_SIMPLEST_H

#include "guards/space/space.h"

/* A size above this counts as unbounded, so the solver need not find its exact maximum. */
#define HUGE_SIZE ((int64_t)1 << 40)

/* The one dim that the condition names, or NULL. */
const sym_symbol *simplest_only_dim(sym condition);

/* The conditions that neither `known` nor the others imply. */
sym_vec simplest_needed(sym known, sym_vec conditions);

/* A condition that is equivalent wherever `known` holds, stated by ranges as far as possible. */
sym simplest_form(space *dims, sym known, sym condition);

/* The minimum and maximum of a dim where the condition holds. A bound that the solver does not find
 * is 0 or INT64_MAX. */
sym_range simplest_range(sym condition, sym size);
const sym_range *simplest_ranges(sym condition, const sym_symbol_vec *sizes);

/* Projects the condition onto each dim, giving two conditions for each: its lower and its upper
 * bound. A bound that the solver does not find, or that is above `cutoff`, is just true. */
sym_vec simplest_bounds(sym condition, const sym_symbol_vec *sizes, int64_t cutoff);

/* The simplest range, perhaps with a step, over which sampling finds the condition to hold. Only
 * that dim of the point is varied. False if the condition holds at no sample in `within`. */
bool simplest_progression(sym condition, const sym_symbol *size, sym_range within, int64_t *point,
                          declaration *out);

#endif
