/* Declarations shared by the files that build the levels of packing.h. */
#ifndef DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_PACKER_H
#define DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_PACKER_H

#include "codegen/rewrite/row_groups/packing.h"

/* The level that a value is wanted at. */
typedef struct level {
    const batch_labels *labels;
    level_kind kind;
    row_loop *loop;
    map *known; /* The values so far, by node, subaxes and level. */
} level;

/* parts.c. A value is *factored* if each subaxis of its set is an axis. */

sym level_rows(level at);

/* The node's factored sizes at that level. */
split_shape level_split(level at, const ir_node *old, const label_set *set);

/* The level's part of a value that has all rows and positions. */
ir_node *part_of_whole(level at, ir_node *value, const ir_node *old, const label_set *set);

/* One batch row's part of a value that was computed at `from`, where only the node's own labelled
 * subaxes were cut. */
ir_node *part_of_row(level at, level from, ir_node *value, const ir_node *old,
                     const label_set *set);

/* A row's factored value, padded with zeros at the positions that it skipped. */
ir_node *with_all_positions(level at, ir_node *factored, const split_shape *split,
                            const label_set *set);

/* A loop concatenates its body's outputs along their first axis, so these move `axis` there and
 * back. An axis of -1 means a new one. */
ir_node *with_axis_first(ir_node *factored, int axis);
ir_node *with_axis_back(ir_node *result, int axis, split_shape split);

/* Copies a view or a gather that reads one position of a row. */
ir_node *picked_in_row(level at, const ir_node *old, const dg_shape *sizes, ir_node **operands);

#endif
