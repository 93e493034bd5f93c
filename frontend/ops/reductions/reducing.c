/* Reductions over a set of axes. */
#include "frontend/ops/family.h"

typedef enum reduced_dtype {
    SAME_DTYPE,
    WIDE_INTEGERS, /* Integers and bool become int64. */
    TO_FLOAT,
    TO_BOOL,
    TO_INDEX,
} reduced_dtype;

typedef struct reduction {
    reduced_dtype dtype_rule;
    dtype_set accepts;
    ir_op combine;
    bool needs_element; /* It has no identity, so a reduced axis must not be empty. */
    /* NULL if `combine` is enough. Its result keeps the reduced axes, with size 1. */
    ir_node *(*formula)(const op_call *call, ir_node *x, uint32_t axes);
} reduction;

/* The arguments are a tensor, the axes, perhaps others, and `keepdim`. */
static bool keeps_axes(const op_call *call)
{
    return op_int(call, call->arg_count - 1);
}

static uint32_t reduced_axes(const op_call *call)
{
    uint32_t all = (1U << op_sizes(call, 0)->rank) - 1;
    return call->args[1].list.rank == 0 ? all : axis_bits(&call->args[1].list) & all;
}

static void check_reduction(op_call *call)
{
    const reduction *traits = call->op->traits;
    const dg_shape *sizes = op_sizes(call, 0);
    expect_dtype(call, "a tensor", op_dtype(call, 0), traits->accepts);
    if (call->args[1].kind == ARG_INT)
        call->args[1] = arg_ints(&DG_AXES(call->args[1].integer));
    wrap_axes_arg(call, 1, at_least_1d(sizes).rank);
    uint32_t axes = reduced_axes(call);
    /* As in ONNX, an argmax or argmin whose result is empty may reduce an empty axis. */
    sym is_result_empty = traits->dtype_rule == TO_INDEX
                              ? sym_eq(count_along(sizes, ~axes), sym_const(0))
                              : sym_const(0);
    for (int axis = 0; axis < sizes->rank && traits->needs_element; axis++) {
        if (axes >> axis & 1)
            SYM_REQUIRE(sym_or(sym_gt(sizes->sizes[axis], sym_const(0)), is_result_empty),
                        "%s needs an element along axis %d of %s", op_short_name(call->op), axis,
                        shape_text(sizes));
    }
}

static dg_dtype result_dtype(const op_call *call)
{
    const reduction *traits = call->op->traits;
    dg_dtype dtype = op_dtype(call, 0);
    if (traits->dtype_rule == TO_INDEX ||
        (traits->dtype_rule == WIDE_INTEGERS && !dtype_is_float(dtype)))
        return DG_INT64;
    if (traits->dtype_rule == TO_BOOL)
        return DG_BOOL;
    return traits->dtype_rule == TO_FLOAT ? float_dtype(dtype) : dtype;
}

static void meta_reduction(const op_call *call, op_meta *results)
{
    const dg_shape *sizes = op_sizes(call, 0);
    results[0].dtype = result_dtype(call);
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (!(reduced_axes(call) >> axis & 1))
            shape_append(&results[0].shape, sizes->sizes[axis]);
        else if (keeps_axes(call))
            shape_append(&results[0].shape, sym_const(1));
    }
}

static void decompose_reduction(const op_call *call, ir_node **results)
{
    const reduction *traits = call->op->traits;
    dg_dtype dtype = result_dtype(call);
    ir_node *x = op_value(call, 0);
    ir_node *wide = node_at_least_1d(x);
    wide = ir_cast(wide, compute_dtype(traits->dtype_rule == TO_INDEX ? x->dtype : dtype));
    uint32_t axes = x->shape.rank > 0 ? reduced_axes(call) : 1;
    ir_node *kept = traits->formula ? traits->formula(call, wide, axes)
                                    : ir_reduce(traits->combine, wide, axes);
    results[0] =
        ir_cast(keeps_axes(call) && x->shape.rank > 0 ? kept : ir_squeeze(kept, axes), dtype);
}

static ir_node *mean(const op_call *call, ir_node *x, uint32_t axes)
{
    (void)call;
    return node_mean(x, axes);
}

static ir_node *variance(const op_call *call, ir_node *x, uint32_t axes)
{
    ir_node *centred = node_sub(x, node_mean(x, axes));
    sym degrees_of_freedom =
        positive_part(sym_sub(count_along(&x->shape, axes), call->args[2].integer));
    return node_div(ir_reduce(IR_ADD, node_mul(centred, centred), axes),
                    node_size_like(x, degrees_of_freedom));
}

static ir_node *log_sum_exp(const op_call *call, ir_node *x, uint32_t axes)
{
    (void)call;
    ir_node *highest = ir_reduce(IR_MAX, x, axes);
    ir_node *shift = ir_select(node_isinf(highest), node_like(x, 0), highest);
    ir_node *total = ir_reduce(IR_ADD, ir_unary(IR_EXP, node_sub(x, shift)), axes);
    return node_add(ir_unary(IR_LOG, total), shift);
}

/* The first index of the extreme value, which is a NaN if there is one. */
static ir_node *index_of_extreme(const op_call *call, ir_node *x, uint32_t axes)
{
    const reduction *traits = call->op->traits;
    int axis = __builtin_ctz(axes);
    ir_node *is_extreme = ir_binary(IR_EQ, x, ir_reduce(traits->combine, x, axes));
    if (dtype_is_float(x->dtype))
        is_extreme = ir_binary(IR_OR, is_extreme, node_isnan(x));
    ir_node *last = ir_sym(call->graph, sym_offset(x->shape.sizes[axis], -1));
    ir_node *positions = ir_select(is_extreme, node_iota(call->graph, &x->shape, axis), last);
    return ir_reduce(IR_MIN, positions, axes);
}

/* The reduced axes, in order. */
static dg_shape reduced_axis_list(const op_backward *back)
{
    const dg_shape *listed = &back->call->args[1].list;
    dg_shape axes = {0};
    for (int axis = 0; axis < rank_of(shape_only_arg(back, 0)); axis++) {
        if (listed->rank == 0 || axis_bits(listed) >> axis & 1)
            shape_append(&axes, sym_const(axis));
    }
    return axes;
}

static sym reduced_count(const op_backward *back)
{
    dg_shape axes = reduced_axis_list(back);
    return count_along(&shape_only_arg(back, 0)->shape, axis_bits(&axes));
}

/* Restores the reduced axes, with size 1, to a tensor that has the result's sizes. */
static dg_tensor *with_axes(const op_backward *back, dg_tensor *y)
{
    dg_shape axes = reduced_axis_list(back);
    for (int i = 0; rank_of(y) < rank_of(shape_only_arg(back, 0)); i++)
        y = dg_unsqueeze(y, (int)axes.sizes[i].value);
    return y;
}

static dg_tensor *divided_by(dg_tensor *x, sym count)
{
    return dg_div(x, size_tensor(count, x->dtype));
}

static dg_tensor *sum_gradient(const op_backward *back)
{
    return dg_expand(with_axes(back, result_grad(back)), sizes_of(shape_only_arg(back, 0)));
}

static dg_tensor *mean_gradient(const op_backward *back)
{
    return divided_by(sum_gradient(back), reduced_count(back));
}

static dg_tensor *product_before(dg_tensor *x)
{
    return dg_cumprod(shifted(x, rank_of(x) - 1, 1, dg_float(1)), -1);
}

/* Multiplies the products of the elements before and after each element, to avoid dividing by
 * zero. */
static dg_tensor *prod_gradient(const op_backward *back)
{
    dg_shape axes = reduced_axis_list(back);
    if (axes.rank == 0)
        return result_grad(back);
    dg_shape last = axes_between(-axes.rank, 0);
    dg_tensor *moved = dg_movedim(operand(back, 0), axes, last);
    dg_tensor *x = dg_flatten(moved, -axes.rank, -1);
    dg_tensor *after = dg_flip(product_before(dg_flip(x, DG_AXES(-1))), DG_AXES(-1));
    dg_tensor *others = dg_reshape(dg_mul(product_before(x), after), sizes_of(moved));
    return dg_mul(sum_gradient(back), dg_movedim(others, last, axes));
}

/* The elements that tie share the gradient. */
static dg_tensor *extreme_gradient(const op_backward *back)
{
    dg_tensor *is_extreme = dg_eq(operand(back, 0), with_axes(back, forward_result(back)));
    dg_tensor *share = dg_div(with_axes(back, result_grad(back)),
                              dg_sum(is_extreme, reduced_axis_list(back), true));
    return dg_mul(share, is_extreme);
}

static dg_tensor *logsumexp_gradient(const op_backward *back)
{
    return dg_mul(sum_gradient(back),
                  dg_exp(dg_sub(operand(back, 0), with_axes(back, forward_result(back)))));
}

static dg_tensor *var_gradient(const op_backward *back)
{
    dg_tensor *x = operand(back, 0);
    dg_tensor *centred = dg_sub(x, dg_mean(x, reduced_axis_list(back), true));
    sym degrees_of_freedom = positive_part(sym_sub(reduced_count(back), size_arg(back, 2)));
    return dg_mul(divided_by(times(sum_gradient(back), 2), degrees_of_freedom), centred);
}

#define REDUCTION_OP(name_, parameters_, gradient_, samples_, ...)                                 \
    {.name = (name_),                                                                              \
     .signature = "(Tensor self, " parameters_ ", bool keepdim=False) -> Tensor",                  \
     .traits = &(const reduction){__VA_ARGS__},                                                    \
     .check = check_reduction,                                                                     \
     .meta = meta_reduction,                                                                       \
     .decompose = decompose_reduction,                                                             \
     .gradient = (gradient_),                                                                      \
     .samples = (samples_)}

/* Lists of samples for the tests. */
#define ON_FLOATS                                                                                  \
    "float32[2,3,4] [0,-1] False; float32[3,2]T [1] True; float16[5] [] False; float32[] [] True;" \
    "float32[3,3]! [1] False; float64[4,3]% [1] False"
#define ON_ALL ON_FLOATS "; int32[2,3] [0] False; bool[2,3] [1] True"
#define ON_EMPTY "; float32[2,0] [1] False"

static dg_tensor *reduce(const char *where, const op_def *op, dg_tensor *x, const dg_shape *axes,
                         bool keepdim)
{
    return op_apply(where, op, OP_ARGS(arg_tensor(x), arg_ints(axes), arg_int(keepdim)));
}

/* The op, its name in the schema, its gradient, samples and its traits. */
#define REDUCTIONS(X)                                                                              \
    X(sum, "aten::sum.dim_IntList", sum_gradient, ON_ALL ON_EMPTY, WIDE_INTEGERS, ALL_DTYPES,      \
      .combine = IR_ADD)                                                                           \
    X(prod, "dimguard::prod", prod_gradient, ON_ALL ON_EMPTY, WIDE_INTEGERS, ALL_DTYPES,           \
      .combine = IR_MUL)                                                                           \
    X(mean, "aten::mean.dim", mean_gradient, ON_FLOATS ON_EMPTY, SAME_DTYPE, FLOATS,               \
      .formula = mean)                                                                             \
    X(amax, "aten::amax", extreme_gradient, ON_ALL, SAME_DTYPE, ALL_DTYPES, IR_MAX,                \
      .needs_element = true)                                                                       \
    X(amin, "aten::amin", extreme_gradient, ON_ALL, SAME_DTYPE, ALL_DTYPES, IR_MIN,                \
      .needs_element = true)                                                                       \
    X(any, "dimguard::any", NULL, ON_ALL ON_EMPTY, TO_BOOL, ALL_DTYPES, .combine = IR_MAX)         \
    X(all, "dimguard::all", NULL, ON_ALL ON_EMPTY, TO_BOOL, ALL_DTYPES, .combine = IR_MIN)         \
    X(logsumexp, "dimguard::logsumexp", logsumexp_gradient, ON_ALL ON_EMPTY, TO_FLOAT, ALL_DTYPES, \
      .formula = log_sum_exp)

#define DEFINE(name, schema_name, ...)                                                             \
    static const op_def name##_op = REDUCTION_OP(schema_name, "int[] dim", __VA_ARGS__);           \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim)        \
    {                                                                                              \
        return reduce(where, &name##_op, x, &axes, keepdim);                                       \
    }
REDUCTIONS(DEFINE)

static const op_def highest_op =
    REDUCTION_OP("dimguard::highest", "int[] dim", extreme_gradient, ON_ALL ON_EMPTY, SAME_DTYPE,
                 ALL_DTYPES, .combine = IR_MAX);
static const op_def lowest_op =
    REDUCTION_OP("dimguard::lowest", "int[] dim", extreme_gradient, ON_ALL ON_EMPTY, SAME_DTYPE,
                 ALL_DTYPES, .combine = IR_MIN);

dg_tensor *op_amax_or_identity(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return reduce(op_internal_caller, &highest_op, x, &axes, keepdim);
}

dg_tensor *op_amin_or_identity(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return reduce(op_internal_caller, &lowest_op, x, &axes, keepdim);
}

static const op_def var_op = REDUCTION_OP(
    "aten::var.correction", "int[] dim, *, Scalar correction=1", var_gradient,
    "float32[3,4] [1] 1 False; float64[2,3] [0,1] 0 True", SAME_DTYPE, FLOATS, .formula = variance);

dg_tensor *dg_var_at(const char *where, dg_tensor *x, dg_shape axes, int correction, bool keepdim)
{
    return op_apply(where, &var_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&axes), arg_int(correction), arg_int(keepdim)));
}

#define DEFINE_ARG(name, combine)                                                                  \
    static const op_def name##_op =                                                                \
        REDUCTION_OP("aten::" #name, "int dim", NULL,                                              \
                     "float32[3,4] 1 False; int32[9,2] 0 True; float32[3,3]! -1 False", TO_INDEX,  \
                     ALL_DTYPES, combine, true, index_of_extreme);                                 \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *x, int axis, bool keepdim)             \
    {                                                                                              \
        return op_apply(where, &name##_op,                                                         \
                        OP_ARGS(arg_tensor(x), arg_int(axis), arg_int(keepdim)));                  \
    }
DEFINE_ARG(argmax, IR_MAX)
DEFINE_ARG(argmin, IR_MIN)

#define LIST(name, ...) &name##_op,
op_family reducing_ops = {&highest_op, &lowest_op, &var_op,
                          &argmax_op,  &argmin_op, REDUCTIONS(LIST) NULL};
