/* Builds run-time control flow: branches and loops, whose bodies are graphs of their own.
 *
 * What cannot be a region, such as a result whose rank depends on the data, raises
 * DG_ERROR_UNSUPPORTED. The graph is then as good as before. */
#ifndef DIMGUARD_IR_REGIONS_H
#define DIMGUARD_IR_REGIONS_H

#include "ir/graph.h"

/* A body while it is built. */
typedef struct ir_body {
    ir_graph *graph;
    sym turn;          /* In a loop, from 0. */
    ir_node_vec state; /* In a loop, as the turn finds it. */
    ir_node_vec outputs;

    ir_node_vec captured; /* The outer nodes that are its last inputs. */
    map imported;
} ir_body;

/* Fills `outputs`, in the graph's arena. A loop's body may be built several times. */
typedef struct ir_body_builder {
    void (*build)(const void *context, ir_body *body);
    const void *context;
} ir_body_builder;

/* A node of the outer graph as the body sees it. Constants stay constants, and sizes sizes. */
ir_node *ir_body_import(ir_body *body, ir_node *outer);

/* The outputs of the first body if the condition holds, else of the second, in the scratch arena.
 *
 * If one of them fails at every size, this requires that the condition chooses the other, and
 * returns NULL: the caller then has no branch to make. */
ir_node **ir_branch(ir_graph *graph, sym condition, const ir_body_builder sides[2]);

/* The body's outputs are the values to collect, the next state, and a bool that says whether to go
 * on. The results, in the scratch arena, are what was collected, along a new first axis, and the
 * last state. `most_turns` is not negative.
 *
 * Where sizes alone fix the number of turns, also through a limit on a counter in the state, what
 * the body requires of sizes is required of the graph's, for every turn. */
ir_node **ir_loop(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                  ir_body_builder builder);

/* Whether such a loop could end before its last turn. It adds no node. */
bool ir_loop_may_stop(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                      ir_body_builder builder);

#endif
