/* The sizes that no trace accounts for yet. As one condition they would grow with every path, and
 * so would the cost of finding each next size. So once there are many paths they are kept as
 * disjoint subspaces, and a subspace is cut by a path only when its own next size turns out to lie
 * on it. */
#ifndef DIMGUARD_GUARDS_SURVEY_FRONTIER_H
#define DIMGUARD_GUARDS_SURVEY_FRONTIER_H

#include "guards/space/space.h"

typedef struct frontier frontier;

/* Chooses sizes that satisfy the condition, by symbol id, in the scratch arena. */
typedef sym_answer (*frontier_picker)(const space *dims, sym condition, int64_t **point);

/* It starts as the space's domain, and lives in the scratch arena. */
frontier *frontier_new(const space *dims, frontier_picker pick);

/* Keeps only the sizes that meet one of the conditions, no two of which hold together. */
void frontier_keep(frontier *subject, const sym_vec *choices);

/* Of the sizes picked in each subspace, those whose strict dims come first. */
sym_answer frontier_next(frontier *subject, int64_t **point);

#endif
