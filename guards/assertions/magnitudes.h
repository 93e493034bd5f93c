/* A taint analysis: whether the dims or the data decide how large a computed size can be. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_MAGNITUDES_H
#define DIMGUARD_GUARDS_ASSERTIONS_MAGNITUDES_H

#include "ir/facts/facts.h"

/* What decides the magnitude of a value or size. These form a chain: the join of several is the
 * last one listed. */
typedef enum magnitude {
    SET_BY_DIMS,
    LOWERED_BY_DATA, /* Data decides it, but the dims bound it, as for a count or a position. */
    /* By the data on one side of a branch or in some iterations, and elsewhere by the dims, with no
     * known bound. */
    SET_BY_EITHER,
    SET_BY_DATA,
} magnitude;

typedef struct magnitudes magnitudes;

/* For an outermost graph and all its bodies. In the scratch arena. */
magnitudes *magnitudes_of(const ir_graph *graph, facts *known);

magnitude magnitude_of_size(const magnitudes *all, sym size);

#endif
