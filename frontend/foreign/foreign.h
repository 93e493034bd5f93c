/* Models that another framework's tracer captures, such as PyTorch's. */
#ifndef DIMGUARD_FRONTEND_FOREIGN_FOREIGN_H
#define DIMGUARD_FRONTEND_FOREIGN_FOREIGN_H

#include <dimguard/foreign.h>

typedef struct captured_model {
    dg_tracer tracer;
    int input_count;
} captured_model;

/* NULL for a model of any other kind. */
const captured_model *captured_model_of(const dg_model *model);

/* Captures the model at the example sizes, turns each assumption into a branch, and returns the
 * program. If the model refuses the example, a failed requirement raises DG_ERROR_SHAPE. */
void *capture_program(const captured_model *model, dg_tensor *const *inputs);

/* Replays the program as ops. Raises if the tracer gives up; a failed op has by then recorded its
 * own error in the scope. */
void interpret_program(const captured_model *model, void *program, dg_tensor *const *inputs,
                       dg_tensor **outputs);

#endif
