/* The op that undoes a broadcast, as its gradient does. */
#include "frontend/ops/family.h"

static void check_sum_to_size(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, 0), FLOATS);
    require_broadcast_to(&call->args[1].list, op_sizes(call, 0));
}

/* Sums the axis if `size` is 1, and otherwise leaves it unchanged. Each of `size` outputs sums a
 * run of elements whose length is chosen at run time, so this needs no branch. */
static ir_node *summed_if_single(ir_node *x, int axis, sym size)
{
    sym run = sym_select(sym_eq(size, sym_const(1)), x->shape.sizes[axis], sym_const(1));
    dg_shape sizes = with_axes_replaced(&x->shape, axis, 1, &(dg_shape){2, {run, size}});
    ir_view_map view = ir_identity_map(sizes.rank);
    for (int later = axis + 1; later < sizes.rank; later++)
        view.axes[later] = later - 1;
    return ir_squeeze(ir_reduce(IR_ADD, ir_view(x, &sizes, &view), 1U << axis), 1U << axis);
}

static void decompose_sum_to_size(const op_call *call, ir_node **results)
{
    const dg_shape *wanted = &call->args[1].list;
    ir_node *x = node_widened(op_value(call, 0));
    int added = x->shape.rank - wanted->rank;
    uint32_t leading = (1U << added) - 1;
    uint32_t summed = leading;
    for (int axis = 0; axis < wanted->rank; axis++)
        summed |= (uint32_t)sym_is(wanted->sizes[axis], 1) << (added + axis);
    x = ir_squeeze(summed ? ir_reduce(IR_ADD, x, summed) : x, leading);
    for (int axis = 0; axis < wanted->rank; axis++) {
        if (!sym_prove(sym_eq(wanted->sizes[axis], x->shape.sizes[axis])))
            x = summed_if_single(x, axis, wanted->sizes[axis]);
    }
    results[0] = ir_cast(ir_broadcast(x, wanted), op_dtype(call, 0));
}

static dg_tensor *sum_to_size_gradient(const op_backward *back)
{
    return dg_expand(result_grad(back), sizes_of(shape_only_arg(back, 0)));
}

static const op_def sum_to_size_op = {
    .name = "aten::sum_to_size",
    .signature = "(Tensor self, SymInt[] size) -> Tensor",
    .check = check_sum_to_size,
    .meta = meta_sizes_from_arg,
    .decompose = decompose_sum_to_size,
    .gradient = sum_to_size_gradient,
    .samples = "float32[2,3,4] [3,1]; float16[2,0] [1,1]; float32[2] []",
};

dg_tensor *op_sum_to_size(dg_tensor *x, dg_shape sizes)
{
    return op_apply(op_internal_caller, &sum_to_size_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

op_family sum_to_size_ops = {&sum_to_size_op, NULL};
