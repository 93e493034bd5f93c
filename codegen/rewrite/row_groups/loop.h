/* Builds a loop over batch rows, whose body is a graph in the same environment; see rt_row_loop. */
#ifndef DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_LOOP_H
#define DIMGUARD_CODEGEN_REWRITE_ROW_GROUPS_LOOP_H

#include "ir/build.h"

typedef struct row_loop {
    ir_graph *outer;
    ir_graph *body;
    sym symbols[RT_GROUP_SYMBOLS];
    ir_node_vec captured; /* The outer nodes that are the body's inputs. */
    map inputs;
    bool has_positions;
} row_loop;

/* New symbols for a group of up to `rows` rows, each with up to `length` positions. */
void row_loop_new_symbols(sym_env *env, sym rows, sym length, sym symbols[RT_GROUP_SYMBOLS]);

/* `needed` is an outer node with each row's positions, or NULL. Loops may share their symbols, so
 * that equal bodies have equal sizes. */
row_loop row_loop_begin(ir_graph *outer, const sym symbols[RT_GROUP_SYMBOLS], ir_node *needed);

/* Makes an outer node an input of the body. */
ir_node *row_loop_capture(row_loop *loop, ir_node *outer);

/* Each result is one of the body's outputs, with its first axis made `length` long. The results are
 * in the scratch arena. */
ir_node **row_loop_end(row_loop *loop, const sym integers[RT_ROWS_INTEGERS], sym length,
                       bool is_for_gpu);

#endif
