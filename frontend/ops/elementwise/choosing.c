/* Elementwise ops that choose among their operands. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/elementwise/pointwise.h"

static void check_where(op_call *call)
{
    expect_dtype(call, "a condition", op_dtype(call, 0), BOOLS);
    pointwise_require_broadcast(call);
}

static void meta_where(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){pointwise_dtype(call, 1), pointwise_shape(call)};
}

static ir_node *choose(const op_call *call, int condition, int yes, int no, dg_dtype dtype)
{
    shape sizes = pointwise_shape(call);
    return ir_select(ir_broadcast(op_value(call, condition), &sizes),
                     ir_broadcast(ir_cast(op_value(call, yes), dtype), &sizes),
                     ir_broadcast(ir_cast(op_value(call, no), dtype), &sizes));
}

static void decompose_where(const op_call *call, ir_node **results)
{
    results[0] = choose(call, 0, 1, 2, pointwise_dtype(call, 1));
}

static const op_def where_op = {
    .name = "aten::where.self",
    .signature = "(Tensor condition, Tensor self, Tensor other) -> Tensor",
    .check = check_where,
    .meta = meta_where,
    .layout = layout_like_operands,
    .decompose = decompose_where,
    .gradient = where_gradient,
    .samples = "bool[2,3] float32[3] float32[2,1]; bool[4] int32[4] 0.5; bool[] float16[2] 1",
};

dg_tensor *dg_where_at(const char *where, dg_tensor *condition, dg_tensor *yes, dg_tensor *no)
{
    return op_apply(where, &where_op,
                    OP_ARGS(arg_tensor(condition), arg_tensor(yes), arg_tensor(no)));
}

static void check_masked_fill(op_call *call)
{
    expect_dtype(call, "a mask", op_dtype(call, 1), BOOLS);
    require_broadcast_to(op_sizes(call, 2), &(shape){0});
    pointwise_require_broadcast(call);
}

static void meta_masked_fill(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), pointwise_shape(call)};
}

static void decompose_masked_fill(const op_call *call, ir_node **results)
{
    results[0] = choose(call, 1, 2, 0, op_dtype(call, 0));
}

static const op_def masked_fill_op = {
    .name = "aten::masked_fill.Tensor",
    .signature = "(Tensor self, Tensor mask, Tensor value) -> Tensor",
    .check = check_masked_fill,
    .meta = meta_masked_fill,
    .decompose = decompose_masked_fill,
    .gradient = masked_fill_gradient,
    .samples = "float32[2,3] bool[3] float32[]; int32[3] bool[2,3] int64[]",
};

dg_tensor *dg_masked_fill_at(const char *where, dg_tensor *x, dg_tensor *mask, dg_tensor *value)
{
    return op_apply(where, &masked_fill_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(mask), arg_tensor(value)));
}

static void check_clamp(op_call *call)
{
    pointwise_require_broadcast(call);
}

static void meta_clamp(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){pointwise_dtype(call, 0), pointwise_shape(call)};
}

static void decompose_clamp(const op_call *call, ir_node **results)
{
    dg_dtype dtype = pointwise_dtype(call, 0);
    shape sizes = pointwise_shape(call);
    ir_node *x = pointwise_operand(call, 0, dtype, &sizes);
    if (op_value(call, 1))
        x = ir_binary(IR_MAX, x, pointwise_operand(call, 1, dtype, &sizes));
    if (op_value(call, 2))
        x = ir_binary(IR_MIN, x, pointwise_operand(call, 2, dtype, &sizes));
    results[0] = ir_cast(x, dtype);
}

static const op_def clamp_op = {
    .name = "aten::clamp.Tensor",
    .signature = "(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
    .check = check_clamp,
    .meta = meta_clamp,
    .layout = layout_like_operands,
    .decompose = decompose_clamp,
    .gradient = clamp_gradient,
    .samples =
        "float32[2,3] float32[3] float32[]; int32[5] None int32[]; float32[9]! float32[] None;"
        "float32[9]! 0 1; float32[9]! None 0.5;"
        "float64[3,30]% float64[30]% float64[3,30]%; float64[3,3]% float64[3,1]% None; "
        "float64[3,3]% None float64[3,1]%",
};

dg_tensor *dg_clamp_at(const char *where, dg_tensor *x, dg_tensor *min, dg_tensor *max)
{
    return op_apply(where, &clamp_op, OP_ARGS(arg_tensor(x), arg_optional(min), arg_optional(max)));
}

op_family selecting_ops = {&where_op, &masked_fill_op, &clamp_op, NULL};
