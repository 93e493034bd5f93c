/* A loop under construction. */
#ifndef DIMGUARD_IR_REGIONS_LOOP_H
#define DIMGUARD_IR_REGIONS_LOOP_H

#include "ir/regions/body.h"

/* A hypothesis on how an integer changes from one iteration to the next. */
typedef struct guess {
    enum {
        GUESS_NONE, /* No guess yet. Only a counter starts with this. */
        GUESS_CONSTANT,
        GUESS_LINEAR, /* It changes by `step` in each iteration. */
        GUESS_VARIES,
    } kind;
    sym first; /* This and `step` are in the outer environment. */
    sym step;
} guess;

typedef struct state_guess {
    guess sizes[DG_MAX_RANK];
    /* The state's value, if it is a counter: one int64 that depends only on sizes. Otherwise
     * GUESS_VARIES. */
    guess count;
} state_guess;

typedef struct loop {
    ir_graph *graph;
    sym max_trip_count;
    ir_node *const *state;
    int state_count;
    state_guess *guesses;

    /* Built under the latest guesses. */
    ir_body *body;
    int_vec varying; /* The sizes that are GUESS_VARIES, encoded as in rt_control. */
    int collected_count;
} loop;

/* Builds the body under guesses at how the state changes, and rebuilds it under weaker ones until
 * its outputs prove them by induction. */
loop loop_infer_state(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                      const ir_body_builder *builder);

static inline const ir_node *loop_next_state(const loop *self, int index)
{
    return self->body->outputs.items[self->collected_count + index];
}

/* Hoists the size requirements of a finished body out of a loop that never exits early. A
 * requirement moves to the outer graph if the solver can state it for all iterations. */
void loop_hoist_checks(const loop *self);

#endif
