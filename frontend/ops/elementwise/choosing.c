/* Elementwise ops that select among their operands, such as where and clamp. */
#include "frontend/ops/elementwise/pointwise.h"
#include "ir/elements.h"

static void check_where(op_call *call)
{
    expect_dtype(call, "a condition", op_dtype(call, 0), BOOLS);
    pointwise_require_broadcast(call);
}

static void meta_where(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){pointwise_dtype(call, 1), pointwise_shape(call)};
}

/* Whether a one-element condition is a known constant, as a causal mask is for a single token. */
static bool is_constant_condition(const ir_node *condition, sym *truth)
{
    const sym first[DG_MAX_RANK] = {0};
    return sym_is(shape_numel(&condition->shape), 1) &&
           ir_element(condition, first, &(ir_element_rules){0}, truth) && sym_is_const(*truth);
}

static ir_node *select_args(const op_call *call, int condition, int yes, int no, dg_dtype dtype)
{
    dg_shape sizes = pointwise_shape(call);
    sym truth;
    if (is_constant_condition(op_value(call, condition), &truth))
        return ir_broadcast(ir_cast(op_value(call, truth.value ? yes : no), dtype), &sizes);
    return ir_select(ir_broadcast(op_value(call, condition), &sizes),
                     ir_broadcast(ir_cast(op_value(call, yes), dtype), &sizes),
                     ir_broadcast(ir_cast(op_value(call, no), dtype), &sizes));
}

static void decompose_where(const op_call *call, ir_node **results)
{
    results[0] = select_args(call, 0, 1, 2, pointwise_dtype(call, 1));
}

static dg_tensor *where_gradient(const op_backward *back)
{
    dg_tensor *condition = op_saved(back, 0);
    dg_tensor *g = result_grad(back);
    return unbroadcast(back,
                       back->arg == 1 ? only_where(condition, g) : except_where(condition, g));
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
    require_broadcast_to(op_sizes(call, 2), &(dg_shape){0});
    pointwise_require_broadcast(call);
}

static void meta_masked_fill(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), pointwise_shape(call)};
}

static void decompose_masked_fill(const op_call *call, ir_node **results)
{
    results[0] = select_args(call, 1, 2, 0, op_dtype(call, 0));
}

static dg_tensor *masked_fill_gradient(const op_backward *back)
{
    dg_tensor *mask = op_saved(back, 1);
    dg_tensor *g = result_grad(back);
    return unbroadcast(back, back->arg == 0 ? except_where(mask, g) : only_where(mask, g));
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
    dg_shape sizes = pointwise_shape(call);
    ir_node *x = pointwise_operand(call, 0, dtype, &sizes);
    if (op_value(call, 1))
        x = ir_binary(IR_MAX, x, pointwise_operand(call, 1, dtype, &sizes));
    if (op_value(call, 2))
        x = ir_binary(IR_MIN, x, pointwise_operand(call, 2, dtype, &sizes));
    results[0] = ir_cast(x, dtype);
}

enum {
    CLAMPED,
    LOW,
    HIGH
};

/* With scalar bounds, the gradient at a tie is 0. */
static dg_tensor *gradient_between_numbers(const op_backward *back)
{
    dg_tensor *x = op_saved(back, CLAMPED);
    dg_tensor *g = result_grad(back);
    g = shape_only_arg(back, LOW) ? only_where(dg_gt(x, op_saved(back, LOW)), g) : g;
    return shape_only_arg(back, HIGH) ? only_where(dg_lt(x, op_saved(back, HIGH)), g) : g;
}

/* A tie splits the gradient evenly, unless the bounds are equal. If the bounds cross, the upper one
 * gets it. */
static dg_tensor *gradient_between_tensors(const op_backward *back)
{
    dg_tensor *x = op_saved(back, CLAMPED);
    dg_tensor *low = op_saved(back, LOW);
    dg_tensor *high = op_saved(back, HIGH);
    dg_tensor *g = result_grad(back);
    dg_tensor *is_ordered = dg_lt(low, high);
    if (back->arg == CLAMPED) {
        dg_tensor *ties = dg_logical_and(is_ordered, dg_logical_or(dg_eq(x, low), dg_eq(x, high)));
        return except_where(dg_logical_or(dg_lt(x, low), dg_gt(x, high)), halved_where(ties, g));
    }
    dg_tensor *ties = dg_logical_and(is_ordered, dg_eq(x, back->arg == LOW ? low : high));
    dg_tensor *is_selected = back->arg == LOW ? dg_logical_and(dg_lt(x, low), dg_le(low, high))
                                              : dg_logical_or(dg_gt(x, high), dg_lt(high, low));
    return only_where(dg_logical_or(is_selected, ties), halved_where(ties, g));
}

static dg_tensor *clamp_gradient(const op_backward *back)
{
    const dg_tensor *low = shape_only_arg(back, LOW);
    const dg_tensor *high = shape_only_arg(back, HIGH);
    if (back->arg == CLAMPED && (!low || low->is_number) && (!high || high->is_number))
        return gradient_between_numbers(back);
    if (low && high)
        return unbroadcast(back, gradient_between_tensors(back));
    return low ? min_max_gradient(back, LOW, dg_lt_at) : min_max_gradient(back, HIGH, dg_gt_at);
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

op_family choosing_ops = {&where_op, &masked_fill_op, &clamp_op, NULL};
