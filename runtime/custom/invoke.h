/* Calls a custom op's kernel, for eager mode, the interpreter and compiled code alike. */
#ifndef DIMGUARD_RUNTIME_CUSTOM_INVOKE_H
#define DIMGUARD_RUNTIME_CUSTOM_INVOKE_H

#include "runtime/abi.h"
#include "runtime/custom/context.h"

/* What changes from call to call: each tensor, int and bool among the arguments, in order. */
typedef struct rt_op_inputs {
    const rt_tensor *tensors; /* With any strides, on any device. */
    const int64_t *integers;
    int64_t device;
    rt_buffer *buffer_pool;
} rt_op_inputs;

/* The kernel works on a copy of each tensor that it mutates, so a failure changes nothing. Those
 * copies come first in the results; see `mutated_count`. */
rt_results *rt_op_invoke(arena *owner, const dg_op *op, const rt_op_call *attributes,
                         const rt_op_inputs *inputs);

/* As rt_op_invoke, with the operands of an RT_CALL step. */
rt_results *rt_op_invoke_step(arena *owner, const dg_op *op, const rt_op_call *attributes,
                              const int64_t *operands, int count, rt_op_inputs inputs);

/* An argument that is not a list, or an item of a list. */
typedef struct rt_leaf {
    const dg_kernel_arg *value;
    bool is_mutated;
} rt_leaf;

typedef VEC(rt_leaf) rt_leaf_vec;

/* The arguments with each list replaced by its items, in the scratch arena. */
rt_leaf_vec rt_op_leaves(const dg_op *op, const dg_kernel_arg *arguments, int count);

static inline bool rt_is_integer(const dg_kernel_arg *value)
{
    return value->kind == DG_VALUE_INT || value->kind == DG_VALUE_BOOL;
}

/* A deep copy of the arguments, without their tensors' sizes and data. */
dg_kernel_arg *rt_arguments_copy(arena *owner, const dg_kernel_arg *arguments, int count);

#endif
