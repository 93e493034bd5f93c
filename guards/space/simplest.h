/* Says conditions on the dims as simply as they can be said. Results are in the scratch arena. */
#ifndef DIMGUARD_GUARDS_SPACE_SIMPLEST_H
#define DIMGUARD_GUARDS_SPACE_SIMPLEST_H

#include "guards/space/space.h"

/* A size that passes this is as good as unbounded, and the solver need not chase it. */
#define VAST_SIZE ((int64_t)1 << 40)

/* The one dim that the condition names, or NULL. */
const sym_symbol *simplest_only_dim(sym condition);

/* The conditions that neither `known` nor the others imply. */
sym_vec simplest_needed(sym known, sym_vec conditions);

/* A condition that means the same where `known` holds, with ranges in place of what they can say.
 */
sym simplest_form(space *dims, sym known, sym condition);

/* The least and greatest value of a dim where the condition holds. An end that the solver does not
 * find is that of all sizes. */
sym_range simplest_range(sym condition, sym size);
const sym_range *simplest_ranges(sym condition, const sym_symbol_vec *sizes);

/* What the condition asks of each dim, whatever the others are: two conditions for each, its lower
 * and its upper bound. One that the solver does not find, or that is above `vast`, is just true. */
sym_vec simplest_bounds(sym condition, const sym_symbol_vec *sizes, int64_t vast);

/* The plainest range, perhaps with a step, in which trials find the condition to hold. Only that
 * dim of the point is varied. False if it holds nowhere in `within`. */
bool simplest_progression(sym condition, const sym_symbol *size, sym_range within, int64_t *point,
                          declaration *out);

#endif
