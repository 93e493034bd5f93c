/* The survey's frontier: the sizes that no trace covers yet. As a single condition it would grow
 * with every path, and so would the cost of finding the next size. So once there are many paths it
 * is kept as disjoint subspaces, and a path splits a subspace only when the subspace's next size
 * lies on that path. */
#ifndef DIMGUARD_GUARDS_SURVEY_FRONTIER_H
#define DIMGUARD_GUARDS_SURVEY_FRONTIER_H

#include "guards/space/space.h"

typedef struct frontier frontier;

/* Chooses sizes that satisfy the condition, by symbol id, in the scratch arena. */
typedef sym_answer (*frontier_picker)(const space *dims, sym condition, int64_t **point);

/* The frontier starts as the space's domain, and lives in the scratch arena. */
frontier *frontier_new(const space *dims, frontier_picker pick);

/* Keeps only the sizes that satisfy one of the conditions, which must be mutually exclusive. */
void frontier_restrict(frontier *remaining, const sym_vec *choices);

bool frontier_has(const frontier *remaining, const int64_t *point);

/* Picks a point in each subspace, and returns the one whose strict dims come first. */
sym_answer frontier_next(frontier *remaining, int64_t **point);

#endif
