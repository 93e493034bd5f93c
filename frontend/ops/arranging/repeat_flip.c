/* Ops that repeat or reverse a tensor's elements. */
#include "frontend/ops/family.h"

static void check_repeat(op_call *call)
{
    const dg_shape *repeats = &call->args[1].list;
    if (repeats->rank < op_sizes(call, 0)->rank)
        raise_error(DG_ERROR_SHAPE, "the repeats %s must cover each axis of %s",
                    shape_text(repeats), shape_text(op_sizes(call, 0)));
    for (int axis = 0; axis < repeats->rank; axis++)
        require_nonnegative_size(repeats->sizes[axis]);
}

static void meta_repeat(const op_call *call, op_meta *results)
{
    const dg_shape *sizes = op_sizes(call, 0);
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
    sym *repeated = results[0].shape.sizes + results[0].shape.rank - sizes->rank;
    for (int axis = 0; axis < sizes->rank; axis++)
        repeated[axis] = sym_mul(repeated[axis], sizes->sizes[axis]);
}

/* Makes `count` copies along a new axis at `index`, which is `axis` or `axis + 1`, and merges that
 * axis with the original. */
static ir_node *repeat_and_merge(ir_node *x, int axis, int index, sym count)
{
    dg_shape split_sizes = with_inserted_axis(&x->shape, index, count);
    return node_join_axes(ir_broadcast(ir_unsqueeze(x, index), &split_sizes), axis, 2);
}

static void decompose_repeat(const op_call *call, ir_node **results)
{
    const dg_shape *repeats = &call->args[1].list;
    ir_node *x = op_value(call, 0);
    while (x->shape.rank < repeats->rank)
        x = ir_unsqueeze(x, 0);
    for (int axis = 0; axis < repeats->rank; axis++) {
        if (!sym_is(repeats->sizes[axis], 1))
            x = repeat_and_merge(x, axis, axis, repeats->sizes[axis]);
    }
    results[0] = x;
}

static dg_tensor *repeat_gradient(const op_backward *back)
{
    const dg_tensor *x = shape_only_arg(back, 0);
    dg_shape repeats = list_arg(back, 1);
    int added = repeats.rank - rank_of(x);
    dg_tensor *g = result_grad(back);
    if (added > 0)
        g = dg_sum(g, axes_between(0, added), false);
    for (int axis = 0; axis < rank_of(x); axis++) {
        dg_shape split_sizes = DG_SHAPE(repeats.sizes[added + axis], size_of(x, axis));
        g = dg_sum(dg_unflatten(g, axis, split_sizes), DG_AXES(axis), false);
    }
    return g;
}

static const op_def repeat_op = {
    .name = "aten::repeat",
    .signature = "(Tensor self, SymInt[] repeats) -> Tensor",
    .check = check_repeat,
    .meta = meta_repeat,
    .decompose = decompose_repeat,
    .gradient = repeat_gradient,
    .samples = "float32[2,3] [2,1,2]; int8[2] [0]",
};

dg_tensor *dg_repeat_at(const char *where, dg_tensor *x, dg_shape repeats)
{
    return op_apply(where, &repeat_op, OP_ARGS(arg_tensor(x), arg_ints(&repeats)));
}

static void check_interleave(op_call *call)
{
    require_nonnegative_size(call->args[1].integer);
    wrap_axis_arg(call, 2, op_sizes(call, 0)->rank);
}

static void meta_interleave(const op_call *call, op_meta *results)
{
    meta_like_first(call, results);
    sym *size = &results[0].shape.sizes[op_int(call, 2)];
    *size = sym_mul(*size, call->args[1].integer);
}

static void decompose_interleave(const op_call *call, ir_node **results)
{
    int axis = op_int(call, 2);
    results[0] = repeat_and_merge(op_value(call, 0), axis, axis + 1, call->args[1].integer);
}

static dg_tensor *interleave_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 2);
    dg_shape split_sizes = DG_SHAPE(size_of(shape_only_arg(back, 0), axis), size_arg(back, 1));
    return dg_sum(dg_unflatten(result_grad(back), axis, split_sizes), DG_AXES(axis + 1), false);
}

static const op_def interleave_op = {
    .name = "aten::repeat_interleave.self_int",
    .signature = "(Tensor self, SymInt repeats, int dim) -> Tensor",
    .check = check_interleave,
    .meta = meta_interleave,
    .decompose = decompose_interleave,
    .gradient = interleave_gradient,
    .samples = "float32[2,3]T 3 0; float32[2,3] 2 -1; int8[2] 0 0",
};

dg_tensor *dg_repeat_interleave_at(const char *where, dg_tensor *x, dg_int repeats, int axis)
{
    return op_apply(where, &interleave_op,
                    OP_ARGS(arg_tensor(x), arg_size(repeats), arg_int(axis)));
}

static void check_flip(op_call *call)
{
    wrap_axes_arg(call, 1, at_least_1d(op_sizes(call, 0)).rank);
}

static void decompose_flip(const op_call *call, ir_node **results)
{
    results[0] = node_flip(op_value(call, 0), axis_bits(&call->args[1].list));
}

static dg_tensor *flip_gradient(const op_backward *back)
{
    return dg_flip(result_grad(back), list_arg(back, 1));
}

static const op_def flip_op = {
    .name = "aten::flip",
    .signature = "(Tensor self, int[] dims) -> Tensor",
    .check = check_flip,
    .meta = meta_like_first,
    .layout = layout_like_operands,
    .decompose = decompose_flip,
    .gradient = flip_gradient,
    .samples = "float32[2,3,4] [0,-1]; int32[0] [0]",
};

dg_tensor *dg_flip_at(const char *where, dg_tensor *x, dg_shape axes)
{
    return op_apply(where, &flip_op, OP_ARGS(arg_tensor(x), arg_ints(&axes)));
}

op_family repeat_flip_ops = {&repeat_op, &interleave_op, &flip_op, NULL};
