/* Finds sizes in a subspace of a space. Points are indexed by dim, and are in the scratch arena. */
#ifndef DIMGUARD_GUARDS_SPACE_POINTS_H
#define DIMGUARD_GUARDS_SPACE_POINTS_H

#include "guards/space/space.h"

/* That each dim in `about` which is not strict is at least 1. A model is not valid at some size
 * just because its undeclared batch might be empty. */
sym points_filled(const space *dims, sym about);

/* That each dim in `about` is at least 2. Below that, data has so little room that it passes by
 * accident. */
sym points_roomy(sym about);

/* The condition, simplified on the assumption that its dims which are not strict are at least 1. */
sym points_simplified_if_filled(space *dims, sym condition);

/* The first point in the order of the dims, with none of them 0 that need not be. */
sym_answer points_first(const space *dims, sym subspace, int64_t **point);

/* A point at which the dims in `large` are as large as they can be, or NULL. One without a bound
 * stays within reach of a trial. */
int64_t *points_last(const space *dims, sym subspace, const sym_symbol_vec *large);

/* The points after this one, in the order of these dims. */
sym points_after(const sym_symbol_vec *order, const int64_t *point);

/* Whether `a` comes before `b` in the order of the strict dims. */
bool points_precede(const space *dims, const int64_t *a, const int64_t *b);

typedef bool (*point_test)(const int64_t *point, void *context);

/* From a point that passes the test to the earliest that bisection finds. It takes larger sizes of
 * these dims to pass sooner. */
int64_t *points_descend(const space *dims, sym subspace, const sym_symbol_vec *order, int64_t *from,
                        point_test test, void *context);

#endif
