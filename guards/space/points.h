/* Picks points (one size for each dim) from a subspace, which is given as a condition. Points are
 * indexed by dim, and are in the scratch arena. */
#ifndef DIMGUARD_GUARDS_SPACE_POINTS_H
#define DIMGUARD_GUARDS_SPACE_POINTS_H

#include "guards/space/space.h"

/* The condition that each dim that `about` mentions is at least 1, except for strict, static and
 * element dims. A size must not count as valid just because an undeclared batch might be empty. */
sym points_nonempty(const space *dims, sym about);

/* The condition that each dim that `about` mentions is at least 2. At smaller sizes, data often
 * passes a check by accident. */
sym points_at_least_two(sym about);

/* The condition, simplified on the assumption that points_nonempty holds for it. */
sym points_simplified_if_nonempty(space *dims, sym condition);

/* The lexicographically first point, preferring points where no non-strict dim is 0. */
sym_answer points_first(const space *dims, sym subspace, int64_t **point);

/* As points_first, for a part of a subspace whose first point is `start`. `narrower` holds only the
 * conjuncts on some dims, and the other dims keep their sizes from `start`. */
sym_answer points_first_from(const space *dims, const int64_t *start, sym narrower,
                             int64_t **point);

/* A point that maximises the dims in `large`, one after another, or NULL. An unbounded dim is
 * capped at a size that a trial can run. */
int64_t *points_last(const space *dims, sym subspace, const sym_symbol_vec *large);

/* The condition for a point to come lexicographically after `point`, over the dims in `order`. */
sym points_after(const sym_symbol_vec *order, const int64_t *point);

/* Whether `a` comes before `b` in the order of the strict dims. */
bool points_precede(const space *dims, const int64_t *a, const int64_t *b);

typedef bool (*point_test)(const int64_t *point, void *context);

/* Bisects from a point that passes the test down to the earliest such point. Assumes that the test
 * is monotonic: if it passes at some sizes, it passes at larger ones. */
int64_t *points_bisect(const space *dims, sym subspace, const sym_symbol_vec *order, int64_t *from,
                       point_test test, void *context);

#endif
