/* A loop while it is built. */
#ifndef DIMGUARD_IR_REGIONS_LOOP_H
#define DIMGUARD_IR_REGIONS_LOOP_H

#include "ir/regions/body.h"

/* How a number changes from turn to turn. */
typedef struct guess {
    enum {
        GUESS_OPEN,
        GUESS_STAYS,
        GUESS_GROWS, /* By `step` in each turn. */
        GUESS_VARIES,
    } kind;
    sym first; /* In the outer environment, like the next. */
    sym step;
} guess;

typedef struct state_guess {
    guess sizes[DG_MAX_RANK];
    guess count; /* Its value, which varies unless it is one int64 that sizes decide. */
} state_guess;

typedef struct loop {
    ir_graph *graph;
    sym most_turns;
    ir_node *const *state;
    int state_count;
    state_guess *guesses;

    /* Of the latest guesses. */
    ir_body *body;
    int_vec varying;
    int collected_count;
} loop;

/* Builds the body on guesses at how the state changes, and again on looser ones, until its outputs
 * prove them by induction. */
loop loop_settled(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                  const ir_body_builder *builder);

static inline const ir_node *loop_next_state(const loop *self, int index)
{
    return self->body->outputs.items[self->collected_count + index];
}

/* For a finished body that runs every turn. What it requires of sizes becomes requirements on the
 * outer ones, where the solver can say it of every turn. */
void loop_lift_checks(const loop *self);

#endif
