/* The position of one element, as an index expression for each axis, and how views transform it. */
#ifndef DIMGUARD_CODEGEN_FUSION_POSITION_H
#define DIMGUARD_CODEGEN_FUSION_POSITION_H

#include "codegen/fusion/fusion.h"
#include "ir/axes.h"

typedef struct position {
    sym at[DG_MAX_RANK];
} position;

/* Ranges of axes run from `first` up to but not including `end`. */

/* An index symbol, or 0 if the extent is 1. It is borrowed (sym_borrow_index) for one product or
 * one kernel. */
sym position_new_index(sym_env *env, const char *name, sym extent);

/* A new index for each axis. */
position position_of_any(sym_env *env, const dg_shape *sizes);

/* If `sum` is linear in the index, removes that term and puts its coefficient in `step`. The
 * constant index 0 leaves `step` unchanged. */
bool position_take_step(sym *sum, sym index, sym *step);

/* Whether the index has the coefficient 1 in `sum`. Only then is its term removed. */
bool position_take_unit_step(sym *sum, sym index);

/* The position with `value` substituted for the index. */
position position_substitute(position pos, sym index, sym value);

/* The row-major offset within those axes, and back. */
sym position_flatten(const position *pos, const dg_shape *sizes, int first, int end);
void position_unflatten(position *pos, const dg_shape *sizes, int first, int end, sym offset);

position position_reshape(const position *pos, const dg_shape *from, const dg_shape *to);

/* The position in a view's source, from one in the view. */
position position_through(const ir_view_map *mapping, int rank, int source_rank,
                          const position *pos);

static inline bool fused_is_view(const fused_node *node)
{
    return node->op == IR_VIEW || node->op == IR_RESHAPE;
}

static inline bool fused_is_inline_view(const fused_node *node)
{
    return node->is_live && node->storage == STORAGE_NONE && fused_is_view(node);
}

/* Whether the node is a reshape that needs division to find its operand's indices. */
bool fused_divides_indices(const fused_node *node);

/* Each such reshape uses an index several times, so a position grows exponentially through them. */
#define MAX_DIVIDING_RESHAPES 4

/* The position of the same element in the operand of a view or reshape. */
position position_in_source(const fused_node *view, const position *pos);

/* Follows the views and reshapes that are not stored, updating `pos`. Returns their source. */
const fused_node *position_follow(const fused_node *node, position *pos);

/* As position_follow, but also through fused_converted_view. NULL unless that reaches an array. */
const fused_node *fused_array_under(const fused_node *node, position *pos);

/* Whether incrementing the index reads the next element of one array, perhaps scaled or widened. */
bool fused_is_contiguous_along(const fused_node *node, position pos, sym index);

#endif
