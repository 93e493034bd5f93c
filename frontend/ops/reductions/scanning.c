/* Scans and softmax: ops that combine the elements along one axis, and keep its size. */
#include "frontend/ops/reductions/scanning.h"

#include "frontend/ops/family.h"

typedef struct along_axis {
    dtype_set accepts;
    ir_node *(*formula)(ir_node *x, int axis);
} along_axis;

static dg_dtype result_dtype(const op_call *call)
{
    return dtype_is_float(op_dtype(call, 0)) ? op_dtype(call, 0) : DG_INT64;
}

static void check_along(op_call *call)
{
    const along_axis *traits = call->op->traits;
    expect_dtype(call, "a tensor", op_dtype(call, 0), traits->accepts);
    wrap_axis_arg(call, 1, at_least_1d(op_sizes(call, 0)).rank);
}

static void meta_along(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){result_dtype(call), *op_sizes(call, 0)};
}

static void decompose_along(const op_call *call, ir_node **results)
{
    const along_axis *traits = call->op->traits;
    dg_dtype dtype = result_dtype(call);
    ir_node *x = node_at_least_1d(ir_cast(op_value(call, 0), compute_dtype(dtype)));
    ir_node *result = traits->formula(x, op_int(call, 1));
    results[0] = ir_cast(node_with_rank_of(result, op_value(call, 0)), dtype);
}

static ir_node *running_sum(ir_node *x, int axis)
{
    return ir_scan(IR_ADD, x, axis);
}

static ir_node *running_product(ir_node *x, int axis)
{
    return ir_scan(IR_MUL, x, axis);
}

static ir_node *log_softmax(ir_node *x, int axis)
{
    ir_node *shifted = node_sub(x, ir_reduce(IR_MAX, x, 1U << axis));
    ir_node *total = ir_reduce(IR_ADD, ir_unary(IR_EXP, shifted), 1U << axis);
    return node_sub(shifted, ir_unary(IR_LOG, total));
}

static ir_node *running_max(ir_node *x, int axis)
{
    return ir_scan(IR_MAX, x, axis);
}

static ir_node *running_min(ir_node *x, int axis)
{
    return ir_scan(IR_MIN, x, axis);
}

static dg_tensor *reverse_cumsum(dg_tensor *x, int axis)
{
    return dg_flip(dg_cumsum(dg_flip(x, DG_AXES(axis)), axis), DG_AXES(axis));
}

static dg_tensor *cumsum_gradient(const op_backward *back)
{
    return reverse_cumsum(result_grad(back), op_int(back->call, 1));
}

/* Before the first zero, an element can be divided out of each product that contains it. For that
 * zero the products are recomputed without it, and later elements get no gradient. */
static dg_tensor *cumprod_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *x = operand(back, 0);
    dg_tensor *g = result_grad(back);
    dg_tensor *zeros = is_zero(x);
    dg_tensor *is_first = dg_logical_and(zeros, dg_eq(dg_cumsum(zeros, axis), dg_integer(1)));
    dg_tensor *without_first_zero = dg_cumprod(dg_where(is_first, dg_float(1), x), axis);
    dg_tensor *divided = dg_div(reverse_cumsum(dg_mul(g, forward_result(back)), axis),
                                dg_where(zeros, dg_float(1), x));
    return dg_where(is_first, reverse_cumsum(dg_mul(g, without_first_zero), axis), divided);
}

dg_tensor *running_extreme_indices(const op_def *scan, dg_tensor *x, int axis)
{
    dg_tensor *y = op_apply(op_internal_caller, scan, OP_ARGS(arg_tensor(x), arg_int(axis)));
    dg_tensor *is_extreme = dg_logical_or(dg_eq(x, y), dg_isnan(x));
    dg_tensor *extreme_indices = dg_mul(iota_along(size_of(x, axis), axis, rank_of(x)), is_extreme);
    op_arg along[] = {arg_tensor(extreme_indices), arg_int(axis)};
    return op_apply(op_internal_caller, op_find("prims::cummax"), along, COUNT_OF(along));
}

/* The latest of the elements that tie gets the gradient. */
static dg_tensor *running_extreme_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *x = operand(back, 0);
    if (rank_of(x) == 0)
        return result_grad(back);
    return scatter_gradient_to_sources(back, axis,
                                       running_extreme_indices(back->call->op, x, axis));
}

static dg_tensor *softmax_gradient(const op_backward *back)
{
    dg_tensor *y = forward_result(back);
    dg_tensor *g = result_grad(back);
    return dg_mul(y, dg_sub(g, dg_sum(dg_mul(g, y), DG_AXES(op_int(back->call, 1)), true)));
}

static dg_tensor *log_softmax_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    dg_tensor *total = dg_sum(g, DG_AXES(op_int(back->call, 1)), true);
    return dg_sub(g, dg_mul(dg_exp(forward_result(back)), total));
}

#define ALONG_OP(name_, gradient_, more_samples, ...)                                              \
    {.name = (name_),                                                                              \
     .signature = "(Tensor self, int dim) -> Tensor",                                              \
     .traits = &(const along_axis){__VA_ARGS__},                                                   \
     .check = check_along,                                                                         \
     .meta = meta_along,                                                                           \
     .decompose = decompose_along,                                                                 \
     .gradient = (gradient_),                                                                      \
     .samples = "float32[2,5] -1; float32[3,2]T 0; float32[] 0; float32[2,0] 1;" more_samples}
#define PUBLIC_OP(op, name, ...)                                                                   \
    static const op_def op##_op = ALONG_OP(name, op##_gradient, __VA_ARGS__);                      \
    dg_tensor *dg_##op##_at(const char *where, dg_tensor *x, int axis)                             \
    {                                                                                              \
        return op_apply(where, &op##_op, OP_ARGS(arg_tensor(x), arg_int(axis)));                   \
    }
PUBLIC_OP(cumsum, "aten::cumsum", "bool[2,4] 1", ALL_DTYPES, running_sum)
PUBLIC_OP(cumprod, "aten::cumprod", "int8[4] 0; float64[3,5]% 1", ALL_DTYPES, running_product)
PUBLIC_OP(softmax, "aten::softmax.int", "float16[2,4] 1", FLOATS, node_softmax)
PUBLIC_OP(log_softmax, "aten::log_softmax.int", "float64[2,4] 1", FLOATS, log_softmax)

static const op_def cummax_op = ALONG_OP("prims::cummax", running_extreme_gradient,
                                         "int64[6] 0; float64[7]% 0", ALL_DTYPES, running_max);
static const op_def cummin_op =
    ALONG_OP("prims::cummin", running_extreme_gradient, "int64[6] 0", ALL_DTYPES, running_min);

op_family scanning_ops = {&cummax_op,  &cummin_op,      &cumsum_op, &cumprod_op,
                          &softmax_op, &log_softmax_op, NULL};
