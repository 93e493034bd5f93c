/* The place of one element, as an expression for each axis, and how it passes through views. */
#ifndef DIMGUARD_CODEGEN_FUSION_POSITION_H
#define DIMGUARD_CODEGEN_FUSION_POSITION_H

#include "codegen/fusion/fusion.h"
#include "ir/axes.h"

typedef struct position {
    sym at[DG_MAX_RANK];
} position;

/* Ranges of axes run from `first` up to but not including `end`. */

/* An index symbol, or 0 where the extent is 1. It is borrowed for one product or one kernel. */
sym position_new_index(sym_env *env, const char *name, sym extent);

/* A new index for each axis. */
position position_of_any(sym_env *env, const shape *sizes);

/* Takes the multiple of such an index out of `sum`, if it is linear in it. The index 0 leaves
 * `step` as it is. */
bool position_take_step(sym *sum, sym index, sym *step);

/* Whether the sum grows by one with the index. Only then is the index taken out. */
bool position_take_unit_step(sym *sum, sym index);

/* The place with a value for one index. */
position position_substitute(position place, sym index, sym value);

/* The row-major offset within those axes, and back. */
sym position_flatten(const position *place, const shape *sizes, int first, int end);
void position_unflatten(position *place, const shape *sizes, int first, int end, sym offset);

position position_reshape(const position *place, const shape *from, const shape *to);

position position_through(const ir_view_map *mapping, int rank, int source_rank,
                          const position *place);

static inline bool fused_is_view(const fused_node *node)
{
    return node->op == IR_VIEW || node->op == IR_RESHAPE;
}

static inline bool fused_is_inline_view(const fused_node *node)
{
    return node->is_live && node->storage == STORAGE_NONE && fused_is_view(node);
}

/* Whether it is a reshape that finds its operand's indices by dividing. */
bool fused_divides_indices(const fused_node *node);

/* Each such reshape uses an index several times, so a position grows exponentially through them. */
#define MOST_DIVIDING_RESHAPES 4

/* Where in its operand a view or reshape has that element. */
position position_in_source(const fused_node *view, const position *place);

/* Follows the views and reshapes that are not stored. Returns the node that they show. */
const fused_node *position_follow(const fused_node *node, position *place);

/* The same through conversions too. NULL unless they lead to an array. */
const fused_node *fused_array_under(const fused_node *node, position *place);

/* Whether a step of the index reads one array's next element, perhaps scaled. */
bool fused_lies_along(const fused_node *node, position place, sym index);

#endif
