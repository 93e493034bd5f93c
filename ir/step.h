/* One step of the interpreter: each primitive as plain loops over strided arrays. */
#ifndef DIMGUARD_IR_STEP_H
#define DIMGUARD_IR_STEP_H

#include "ir/graph.h"
#include "runtime/tensor.h"

typedef struct step {
    const ir_node *node;
    const rt_tensor *const *in;
    const rt_tensor *out;
    const int64_t *symbols; /* By id. */
} step;

/* Raises DG_ERROR_OVERFLOW if the value does not fit. */
int64_t step_evaluate(sym a, const int64_t *symbols);

/* Fills the result of a primitive that makes new elements. */
void step_compute(const step *s);

/* Sets the data and strides of an IR_VIEW's result, whose sizes must be set already. */
void step_view(const step *s, rt_tensor *view);

void step_check_index(const step *s);

#endif
