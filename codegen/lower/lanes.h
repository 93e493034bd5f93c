/* How an index expression changes from one lane of a vector loop to the next. */
#ifndef DIMGUARD_CODEGEN_LOWER_LANES_H
#define DIMGUARD_CODEGEN_LOWER_LANES_H

#include "codegen/lower/lower.h"

typedef struct lane_pattern {
    bool is_linear;
    sym stride;
    bool is_aligned; /* The stride is 1, and the first lane is a multiple of the lanes. */
} lane_pattern;

static inline bool lane_pattern_is_uniform(lane_pattern pattern)
{
    return pattern.is_linear && sym_is(pattern.stride, 0);
}

lane_pattern lane_pattern_of(lowering *lower, sym a);
lane_pattern lane_pattern_of_term(lowering *lower, const sym_term *term);
lane_pattern lane_pattern_of_atom(lowering *lower, const sym_atom *atom);

/* An expression that uses no index is constant throughout a launch. */
bool lower_uses_index(lowering *lower, sym a);
bool lower_atom_uses_index(lowering *lower, const sym_atom *atom);

/* The value that lower_bind or lower_set_index gave the index. */
loop_value *lower_bound_value(const lowering *lower, const sym_symbol *symbol);

/* The term without factor number `left_out`, or the whole term if that is -1. */
sym term_without(const sym_term *term, int left_out);

#endif
