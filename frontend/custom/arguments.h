/* The arguments of one call of a custom op, as its rules and its kernel each take them. */
#ifndef DIMGUARD_FRONTEND_CUSTOM_ARGUMENTS_H
#define DIMGUARD_FRONTEND_CUSTOM_ARGUMENTS_H

#include "frontend/dispatch/bind.h"
#include "frontend/tensor/tensor.h"

typedef struct custom_operand {
    dg_value *value; /* Points into `values`. Its tensor may be replaced. */
    const char *name;
    bool is_mutated;
} custom_operand;

typedef struct custom_args {
    const dg_op *op;
    dg_value *values;
    int count;
    VEC(custom_operand) operands; /* Each tensor, in order. */
} custom_args;

/* A deep copy of the values from bind_arguments. The tensors are borrowed. */
custom_args custom_args_new(arena *owner, const dg_op *op, const dg_value *bound, int count);

static inline dg_tensor *custom_tensor(const custom_args *args, int operand)
{
    return args->operands.items[operand].value->tensor;
}

int custom_mutated_count(const custom_args *args);

/* The first GPU that a tensor is on, or the CPU. */
int64_t custom_device(const custom_args *args);

/* The IR's description of the call, except for its result count. It is in the scratch arena. */
ir_call custom_describe(const custom_args *args);

/* Runs the kernel on real tensors. Returns the mutated arguments' new values and then the new
 * results, as an IR_CALL does. The list is in the scratch arena. */
dg_tensors custom_run_kernel(const custom_args *args);

/* Raises DG_ERROR_KERNEL or DG_ERROR_FAKE_RULE unless these can be the op's new results. */
void custom_expect_results(const dg_op *op, dg_tensors new_results, bool are_fake);

/* All the schema's results: the new ones, and the arguments that it returns. */
dg_tensors custom_all_results(const custom_args *args, dg_tensors new_results);

#endif
