/* Builds run-time control flow (regions): branches and loops, whose bodies are separate graphs.
 *
 * Unsupported control flow, such as a result whose rank depends on data, raises
 * DG_ERROR_UNSUPPORTED and leaves the graph usable. */
#ifndef DIMGUARD_IR_REGIONS_H
#define DIMGUARD_IR_REGIONS_H

#include "ir/graph.h"

/* A body under construction. */
typedef struct ir_body {
    ir_graph *graph;
    sym iteration;     /* In a loop: the iteration number, from 0. */
    ir_node_vec state; /* In a loop: the loop-carried values at the start of an iteration. */
    ir_node_vec outputs;

    ir_node_vec captured; /* The outer nodes that become the body's last inputs. */
    map imported;         /* From outer nodes to their nodes in the body. */
} ir_body;

/* Fills `outputs`, in the graph's arena. A loop's body may be built several times. */
typedef struct ir_body_builder {
    void (*build)(const void *context, ir_body *body);
    const void *context;
} ir_body_builder;

/* Makes a node of the outer graph available in the body. Constants and short lists of sizes are
 * copied, so that they still fold. */
ir_node *ir_body_import(ir_body *body, ir_node *outer);

/* The outputs of the first body if the condition holds, else of the second, in the scratch arena.
 *
 * If one body fails at every size, this requires that the condition selects the other, and returns
 * NULL. The caller then needs no branch. */
ir_node **ir_branch(ir_graph *graph, sym condition, const ir_body_builder sides[2]);

/* The body's outputs are the values to collect, the next state, and a bool that says whether to
 * continue. The results, in the scratch arena, are the collected values, stacked along a new first
 * axis, and the final state. `max_trip_count` must not be negative.
 *
 * If the trip count depends only on sizes, even through a limit on a counter in the state, the
 * body's requirements on sizes become requirements of the outer graph, for every iteration. */
ir_node **ir_loop(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                  ir_body_builder builder);

/* Whether the loop that ir_loop would build could exit before `max_trip_count`. Adds no node. */
bool ir_loop_may_stop(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                      ir_body_builder builder);

#endif
