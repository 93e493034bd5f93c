#include "frontend/ops/elementwise/pointwise.h"

#define MAX_OPERANDS 3

void pointwise_require_broadcast(const op_call *call)
{
    dg_shape sizes = *op_sizes(call, 0);
    for (int arg = 1; arg < call->arg_count; arg++) {
        if (!call->args[arg].tensor)
            continue;
        require_broadcast(&sizes, op_sizes(call, arg));
        if (arg + 1 < call->arg_count)
            sizes = broadcast_shape(&sizes, op_sizes(call, arg));
    }
}

dg_shape pointwise_shape(const op_call *call)
{
    dg_shape sizes = *op_sizes(call, 0);
    for (int arg = 1; arg < call->arg_count; arg++) {
        if (call->args[arg].tensor)
            sizes = broadcast_shape(&sizes, op_sizes(call, arg));
    }
    return sizes;
}

dg_dtype pointwise_dtype(const op_call *call, int first)
{
    dg_tensor *operands[MAX_OPERANDS] = {0};
    for (int arg = first; arg < call->arg_count; arg++)
        operands[arg] = call->args[arg].tensor;
    return promoted_dtype(operands, MAX_OPERANDS);
}

ir_node *pointwise_operand(const op_call *call, int arg, dg_dtype dtype, const dg_shape *sizes)
{
    return ir_broadcast(ir_cast(op_value(call, arg), compute_dtype(dtype)), sizes);
}

static dg_dtype operand_dtype(const op_call *call)
{
    const pointwise_traits *traits = call->op->traits;
    if (traits->kind == IS_LOGICAL)
        return DG_BOOL;
    dg_dtype promoted = pointwise_dtype(call, 0);
    return traits->kind == GIVES_FLOAT ? float_dtype(promoted) : promoted;
}

void pointwise_check(op_call *call)
{
    const pointwise_traits *traits = call->op->traits;
    expect_dtype(call, "operands", operand_dtype(call), traits->accepts);
    pointwise_require_broadcast(call);
}

void pointwise_meta(const op_call *call, op_meta *results)
{
    const pointwise_traits *traits = call->op->traits;
    results[0].dtype = traits->kind == COMPARES ? DG_BOOL : operand_dtype(call);
    results[0].shape = pointwise_shape(call);
}

static ir_node *apply_unary(const pointwise_traits *traits, ir_node *x)
{
    if (traits->kind == ROUNDS && !dtype_is_float(x->dtype))
        return x;
    return traits->unary ? traits->unary(x) : ir_unary(traits->primitive, x);
}

static ir_node *apply_binary(const pointwise_traits *traits, ir_node *a, ir_node *b)
{
    return traits->binary ? traits->binary(a, b) : ir_binary(traits->primitive, a, b);
}

static ir_node *operand_of(const op_call *call, int arg, dg_dtype dtype, const dg_shape *sizes)
{
    const pointwise_traits *traits = call->op->traits;
    if (traits->keeps_scalar_precision && arg == 1 && op_sizes(call, arg)->rank == 0)
        return pointwise_operand(call, arg, dtype, sizes);
    /* As in PyTorch, an operand that is combined with a 16-bit float is rounded to that dtype
     * before both are widened. */
    return ir_broadcast(node_widened(ir_cast(op_value(call, arg), dtype)), sizes);
}

void pointwise_decompose(const op_call *call, ir_node **results)
{
    const pointwise_traits *traits = call->op->traits;
    dg_dtype dtype = operand_dtype(call);
    dg_shape sizes = pointwise_shape(call);
    ir_node *x = operand_of(call, 0, dtype, &sizes);
    ir_node *result = call->arg_count == 1
                          ? apply_unary(traits, x)
                          : apply_binary(traits, x, operand_of(call, 1, dtype, &sizes));
    results[0] = traits->kind == COMPARES ? result : ir_cast(result, dtype);
}

dg_tensor *halved_where(dg_tensor *condition, dg_tensor *x)
{
    return dg_where(condition, times(x, 0.5), x);
}

dg_tensor *min_max_gradient(const op_backward *back, int other_arg, comparison *loses)
{
    dg_tensor *self = op_saved(back, back->arg);
    dg_tensor *other = op_saved(back, other_arg - back->arg);
    dg_tensor *share = halved_where(dg_eq(self, other), result_grad(back));
    return unbroadcast(back, except_where(loses(op_internal_caller, self, other), share));
}

void pointwise_require_uniform(const op_call *call, int first)
{
    const dg_tensor *first_tensor = NULL;
    for (int arg = 0; arg < call->arg_count; arg++) {
        const dg_tensor *current = call->args[arg].tensor;
        if (current->is_number)
            continue;
        if (arg >= first)
            expect_unpromoted(call, current->dtype, pointwise_dtype(call, first));
        first_tensor = first_tensor ? first_tensor : current;
        require_sizes(current, sizes_of(first_tensor), "each operand of a primitive");
    }
}

void pointwise_check_primitive(op_call *call)
{
    pointwise_require_uniform(call, 0);
    pointwise_check(call);
}
