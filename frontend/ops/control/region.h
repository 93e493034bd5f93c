/* Control flow for importers. What sizes or constants decide is traced in line; the rest becomes a
 * region, so that one variant serves every outcome. On real tensors it simply runs.
 *
 * What cannot be a region is specialised instead, unless data decides it. */
#ifndef DIMGUARD_FRONTEND_OPS_CONTROL_REGION_H
#define DIMGUARD_FRONTEND_OPS_CONTROL_REGION_H

#include <dimguard/lists.h>

#include "frontend/tensor/tensor.h"

typedef struct region_body {
    /* `inputs` are a loop's state and then `captured`, and it may use no other tensor or size from
     * outside. It may be called several times for one region. */
    void (*trace)(const void *context, sym turn, dg_tensor **inputs, dg_tensor **outputs);
    const void *context;
    dg_tensors captured; /* They may be NULL, or composite. */
    int output_count;
} region_body;

/* The one element of a bool tensor as a condition, which guards no input's value. */
sym region_condition(dg_tensor *flag);

/* The outputs of the first body if the flag is set, else of the second. */
void region_branch(dg_tensor *flag, const region_body sides[2], dg_tensor **results);

/* The same, but a flag that sizes decide makes a region too, and no guard. */
void region_branch_unguarded(dg_tensor *flag, const region_body sides[2], dg_tensor **results);

/* The body's outputs are the values to collect, the next state, and a flag or NULL: the loop ends
 * early once that is false. The results are what was collected, along a new first axis, and the
 * last state. */
void region_loop(sym most_turns, dg_tensors state, const region_body *body, dg_tensor **results);

/* The same only as a region, inside a trace. Returns why it cannot be one, or NULL. */
const dg_error *region_try_loop(sym most_turns, dg_tensors state, const region_body *body,
                                dg_tensor **results);

#endif
