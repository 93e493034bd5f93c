/* Control flow for importers. A branch or loop that sizes or constants decide is traced inline. Any
 * other becomes an IR region, so that one variant serves every outcome. On real tensors it simply
 * runs. What cannot be a region is specialised instead, unless it depends on data. */
#ifndef DIMGUARD_FRONTEND_OPS_CONTROL_REGION_H
#define DIMGUARD_FRONTEND_OPS_CONTROL_REGION_H

#include <dimguard/lists.h>

#include "frontend/tensor/tensor.h"

typedef struct region_body {
    /* `inputs` are a loop's state and then `captured`, and the body may use no other tensor or size
     * from outside. The function may be called several times for one region. */
    void (*trace)(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs);
    const void *context;
    dg_tensors captured; /* An item may be NULL, or composite. */
    int output_count;
} region_body;

/* The one element of a bool tensor as a condition. An element that depends on input data becomes an
 * unbacked symbol, so no input value is guarded. */
sym region_condition(dg_tensor *flag);

/* The outputs of the first body if the flag is set, else of the second. */
void region_branch(dg_tensor *flag, const region_body sides[2], dg_tensor **results);

/* The same, but a flag that depends only on sizes also becomes a region, in place of a guard. */
void region_branch_unguarded(dg_tensor *flag, const region_body sides[2], dg_tensor **results);

/* The body's outputs are the scan outputs, the next state, and a flag or NULL: the loop ends early
 * once that is false. The results are the scan outputs, stacked along a new first axis, and the
 * final state. */
void region_loop(sym max_iterations, dg_tensors state, const region_body *body,
                 dg_tensor **results);

/* The same, but always as a region, inside a trace. Returns why that is impossible, or NULL. */
const dg_error *region_try_loop(sym max_iterations, dg_tensors state, const region_body *body,
                                dg_tensor **results);

#endif
