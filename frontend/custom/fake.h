/* Traces a custom op, using its fake rule (its shape function). */
#ifndef DIMGUARD_FRONTEND_CUSTOM_FAKE_H
#define DIMGUARD_FRONTEND_CUSTOM_FAKE_H

#include "frontend/custom/arguments.h"
#include "ir/calls.h"

/* The result types that a fake rule predicts for a call. */
typedef struct fake_results {
    VEC(ir_type) types; /* The mutated arguments' and then the new results', as in IR_CALL. */
    int first_symbol;   /* From this id on, the symbols are sizes that only the kernel knows. */
} fake_results;

/* Runs the fake rule in the active trace. The result is in the scratch arena. */
fake_results custom_run_fake_rule(const custom_args *args);

/* Adds the call to the active trace, and gives the results of its IR_CALL as fake tensors, in a
 * list in the scratch arena. */
dg_tensors custom_trace(const custom_args *args);

#endif
