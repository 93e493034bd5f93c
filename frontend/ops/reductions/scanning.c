/* Ops that work along one axis and keep it. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/nodes.h"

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

dg_tensor *op_running_max(dg_tensor *x, int axis)
{
    return op_apply(op_inside, &cummax_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

/* The first `count` elements in order along the axis, and their places. */
static void take_sorted(ir_node *given, int axis, bool descending, sym count, ir_node **results)
{
    ir_node *x = node_at_least_1d(given);
    ir_node *order = ir_argsort(node_widened(x), axis, descending);
    order = ir_slice(order, axis, sym_const(0), count, sym_const(1));
    results[0] = node_with_rank_of(ir_gather(x, order, axis), given);
    results[1] = node_with_rank_of(order, given);
}

static void check_sort(op_call *call)
{
    wrap_axis_arg(call, 1, at_least_1d(op_sizes(call, 0)).rank);
    call->result_count = 2;
}

static void meta_sort(const op_call *call, op_meta *results)
{
    meta_like_first(call, results);
    results[1] = (op_meta){DG_INT64, results[0].shape};
}

static void decompose_sort(const op_call *call, ir_node **results)
{
    int axis = op_int(call, 1);
    sym count = at_least_1d(op_sizes(call, 0)).sizes[axis];
    take_sorted(op_value(call, 0), axis, op_int(call, 2), count, results);
}

static const op_def sort_op = {
    .name = "dimguard::sort",
    .signature =
        "(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
    .check = check_sort,
    .meta = meta_sort,
    .decompose = decompose_sort,
    .gradient = sort_gradient,
    .samples = "float32[2,5] -1 False; int32[12,2] 0 True; float32[9]! 0 True; float16[] 0 False",
};

dg_selection dg_sort_at(const char *where, dg_tensor *x, int axis, bool descending)
{
    return op_apply_selection(where, &sort_op,
                              OP_ARGS(arg_tensor(x), arg_int(axis), arg_int(descending)));
}

static void check_topk(op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
    int axis = wrap_axis_arg(call, 2, sizes->rank);
    sym count = call->args[1].integer;
    require_size(count);
    SYM_REQUIRE(sym_le(count, sizes->sizes[axis]),
                "to give its top %s, axis %d of %s must have that many elements", sym_text(count),
                axis, shape_text(sizes));
    call->result_count = 2;
}

static void meta_topk(const op_call *call, op_meta *results)
{
    shape sizes = with_size(op_sizes(call, 0), op_int(call, 2), call->args[1].integer);
    results[0] = (op_meta){op_dtype(call, 0), sizes};
    results[1] = (op_meta){DG_INT64, sizes};
}

static void decompose_topk(const op_call *call, ir_node **results)
{
    take_sorted(op_value(call, 0), op_int(call, 2), op_int(call, 3), call->args[1].integer,
                results);
}

static const op_def topk_op = {
    .name = "aten::topk",
    .signature =
        "(Tensor self, SymInt k, int dim=-1, bool largest=True) -> (Tensor values, Tensor indices)",
    .check = check_topk,
    .meta = meta_topk,
    .decompose = decompose_topk,
    .gradient = topk_gradient,
    .samples = "float32[2,5] 3 -1 True; float32[4,2] 4 0 False; float32[3] 0 0 True",
};

dg_selection dg_topk_at(const char *where, dg_tensor *x, dg_int k, int axis, bool largest)
{
    return op_apply_selection(where, &topk_op,
                              OP_ARGS(arg_tensor(x), arg_size(k), arg_int(axis), arg_int(largest)));
}

op_family scanning_ops = {&cummax_op,      &cummin_op, &cumsum_op, &cumprod_op, &softmax_op,
                          &log_softmax_op, &sort_op,   &topk_op,   NULL};
