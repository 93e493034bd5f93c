/* Rewrites a graph to run a batch in groups of batch rows and, if it has a mask, to skip its
 * padding. In this folder, a row is always a batch row. Labels, from ir/batch/, say which subaxes
 * of a node run over rows and positions.
 *
 * The result has up to three levels. The outermost checks the inputs and finds the positions that
 * each row needs. Its loop over groups does the per-token work, on a group's tokens packed end to
 * end. Inside that, loops over single rows do the rest, such as attention, at each row's own
 * length. A row that keeps all its positions is thus computed exactly as the model says. A GPU runs
 * those rows side by side. */
#ifndef DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_PACKING_H
#define DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_PACKING_H

#include "codegen/rewrite/row_groups/loop.h"
#include "ir/batch/labels.h"

/* The level at which a node is computed, and so what its labelled subaxes span. */
typedef enum level_kind {
    LEVEL_BATCH,  /* All rows and all positions, as in the model. */
    LEVEL_GROUP,  /* A group's rows. The node has no positions. */
    LEVEL_PACKED, /* The needed positions of a group's rows, packed as one row. */
    LEVEL_ROW,    /* One row, and the positions that it needs. */
} level_kind;

typedef struct row_packing {
    const batch_labels *labels;
    const level_kind *levels; /* By id. */
    const ir_node *needed;    /* As batch_needed_positions gives it, or NULL. */
    sym budget;               /* As row_groups_budget gives it. */
    bool is_for_gpu;
} row_packing;

/* levels.c */

/* Each node's level, by id, in the scratch arena; NULL if the graph cannot run in groups. With a
 * mask, the graph's last output must be the positions that each row needs. */
const level_kind *row_groups_assign_levels(const batch_labels *labels);

/* The subaxes of an operand that correspond to `set` in its user: the operand's own labels, and
 * then any others. False if one of them cannot be followed. */
bool row_groups_operand_set(const batch_labels *labels, const ir_node *node, int operand,
                            const label_set *set, label_set *out);

/* Whether the node is a view, or an op so cheap that recomputing part of it beats storing it. */
bool row_groups_is_cheap(const ir_node *node);

/* Whether the node is shared by all rows, and constant along these subaxes. */
bool row_groups_is_uniform(const batch_labels *labels, const ir_node *node, const label_set *set);

/* budget.c */

/* The positions per group, or without a mask the rows. 0 if groups would gain nothing. */
sym row_groups_budget(const batch_labels *labels, int64_t group_bytes);

/* packing.c */

/* The rewritten graph, whose outputs omit `needed`. Raises DG_ERROR_LIMIT if it would be far larger
 * than the original. */
ir_graph *row_groups_pack(arena *owner, const row_packing *plan);

#endif
