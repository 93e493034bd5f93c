/* Ops that make a tensor from sizes. */
#include "frontend/ops/family.h"

static void check_full(op_call *call)
{
    const dg_shape *sizes = &call->args[0].list;
    expect_dtype_arg(call, 2);
    require_broadcast_to(op_sizes(call, 1), &(dg_shape){0});
    for (int axis = 0; axis < sizes->rank; axis++)
        require_nonnegative_size(sizes->sizes[axis]);
}

static void meta_full(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){(dg_dtype)op_int(call, 2), call->args[0].list};
}

static void decompose_full(const op_call *call, ir_node **results)
{
    ir_node *value = ir_cast(op_value(call, 1), (dg_dtype)op_int(call, 2));
    results[0] = ir_broadcast(value, &call->args[0].list);
}

static const op_def full_op = {
    .name = "dimguard::full",
    .signature = "(SymInt[] size, Tensor value, ScalarType dtype) -> Tensor",
    .check = check_full,
    .meta = meta_full,
    .decompose = decompose_full,
    .gradient = broadcast_gradient,
    .samples = "[2,3] 1.5 float32; [0] 1 int8; [] int32[] float64; [2] float32[] float64",
};

dg_tensor *dg_full_at(const char *where, dg_shape sizes, dg_tensor *value, dg_dtype dtype)
{
    return op_apply(where, &full_op, OP_ARGS(arg_ints(&sizes), arg_tensor(value), arg_int(dtype)));
}

dg_tensor *dg_zeros_at(const char *where, dg_shape sizes, dg_dtype dtype)
{
    return dg_full_at(where, sizes, dg_bool(false), dtype);
}

dg_tensor *dg_ones_at(const char *where, dg_shape sizes, dg_dtype dtype)
{
    return dg_full_at(where, sizes, dg_bool(true), dtype);
}

static void check_arange(op_call *call)
{
    sym step = call->args[2].integer;
    SYM_REQUIRE(sym_ne(step, sym_const(0)), "the step %s must not be 0", sym_text(step));
}

static sym arange_count(const op_call *call)
{
    sym start = call->args[0].integer;
    sym end = call->args[1].integer;
    sym step = call->args[2].integer;
    if (sym_is_const(step) && step.value > 0)
        return sym_ceil_div(positive_part(sym_sub(end, start)), step);
    return positive_part(sym_neg(sym_div(sym_sub(start, end), step)));
}

static void meta_arange(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){DG_INT64, {1, {arange_count(call)}}};
}

static void decompose_arange(const op_call *call, ir_node **results)
{
    ir_node *values = ir_iota(call->graph, arange_count(call));
    if (!sym_is(call->args[2].integer, 1))
        values = node_mul(values, ir_sym(call->graph, call->args[2].integer));
    if (!sym_is(call->args[0].integer, 0))
        values = node_add(values, ir_sym(call->graph, call->args[0].integer));
    results[0] = values;
}

static const op_def arange_op = {
    .name = "aten::arange.start_step",
    .signature = "(SymInt start, SymInt end, SymInt step=1) -> Tensor",
    .check = check_arange,
    .meta = meta_arange,
    .decompose = decompose_arange,
    .samples = "0 5 1; 3 10 4; 7 -2 -3; 4 4 1",
};

dg_tensor *dg_arange_at(const char *where, dg_int start, dg_int end, dg_int step)
{
    return op_apply(where, &arange_op, OP_ARGS(arg_size(start), arg_size(end), arg_size(step)));
}

op_family factory_ops = {&full_op, &arange_op, NULL};
