/* Rewrites a graph to run a batch in groups of rows, and with a mask to skip its padding.
 *
 * The result has up to three levels. The outermost checks the inputs and finds the places that each
 * row needs. Its loop over groups holds what works token by token, on a group's tokens packed end
 * to end. Loops over single rows inside that hold the rest, such as attention, at each row's
 * length. A row that keeps all its places is thus computed exactly as the model says. */
#ifndef DIMGUARD_CODEGEN_REWRITE_ROWS_PACKING_H
#define DIMGUARD_CODEGEN_REWRITE_ROWS_PACKING_H

#include "codegen/rewrite/rows/loop.h"
#include "ir/batch/labels.h"

/* Where a node is computed, and so what its labelled subaxes span. */
typedef enum node_home {
    HOME_BATCH,  /* All rows and all places, as in the model. */
    HOME_GROUP,  /* A group's rows. It has no places. */
    HOME_PACKED, /* One row, whose places are those that a group's rows need. */
    HOME_ROW,    /* One row, and the places that it needs. */
} node_home;

typedef struct row_packing {
    const batch_labels *labels;
    const node_home *homes; /* By id. */
    const ir_node *needed;  /* As batch_needed_places gives it, or NULL. */
    sym budget;
} row_packing;

/* homes.c */

/* In the scratch arena; NULL if the graph cannot be run in groups. With a mask, its last output is
 * the places that each row needs. */
const node_home *rows_find_homes(const batch_labels *labels);

/* The subaxes of an operand that go with these of its user: its own labels, and then any others.
 * False if one of them cannot be followed. */
bool rows_operand_set(const batch_labels *labels, const ir_node *node, int operand,
                      const label_set *set, label_set *out);

/* Whether it is a view or an op so cheap that computing a part of it again beats storing it. */
bool rows_is_cheap(const ir_node *node);

/* Whether it is a shared node that is the same all along these subaxes. */
bool rows_is_uniform(const batch_labels *labels, const ir_node *node, const label_set *set);

/* budget.c */

/* The places of a group, or without a mask its rows. 0 if groups would gain nothing. */
sym rows_budget(const batch_labels *labels);

/* packing.c */

/* Its outputs are the graph's, without `needed`. Raises DG_ERROR_LIMIT if it would be far larger.
 */
ir_graph *rows_pack(arena *owner, const row_packing *plan);

#endif
