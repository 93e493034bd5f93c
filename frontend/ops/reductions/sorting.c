/* Ops that order the elements along one axis. */
#include "frontend/ops/family.h"

/* The first `count` elements in order along the axis, and their indices. */
static void take_sorted(ir_node *input, int axis, bool descending, sym count, ir_node **results)
{
    ir_node *x = node_at_least_1d(input);
    ir_node *order = ir_argsort(node_widened(x), axis, descending);
    order = ir_slice(order, axis, sym_const(0), count, sym_const(1));
    results[0] = node_with_rank_of(ir_gather(x, order, axis), input);
    results[1] = node_with_rank_of(order, input);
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

static dg_tensor *sort_gradient(const op_backward *back)
{
    if (rank_of(shape_only_arg(back, 0)) == 0)
        return result_grad(back);
    return scatter_gradient_to_sources(back, op_int(back->call, 1), op_saved_result(back, 1));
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
    const dg_shape *sizes = op_sizes(call, 0);
    int axis = wrap_axis_arg(call, 2, sizes->rank);
    sym count = call->args[1].integer;
    require_nonnegative_size(count);
    SYM_REQUIRE(sym_le(count, sizes->sizes[axis]),
                "to give its top %s, axis %d of %s must have that many elements", sym_text(count),
                axis, shape_text(sizes));
    call->result_count = 2;
}

static void meta_topk(const op_call *call, op_meta *results)
{
    dg_shape sizes = with_size(op_sizes(call, 0), op_int(call, 2), call->args[1].integer);
    results[0] = (op_meta){op_dtype(call, 0), sizes};
    results[1] = (op_meta){DG_INT64, sizes};
}

static void decompose_topk(const op_call *call, ir_node **results)
{
    take_sorted(op_value(call, 0), op_int(call, 2), op_int(call, 3), call->args[1].integer,
                results);
}

static dg_tensor *topk_gradient(const op_backward *back)
{
    return scatter_gradient_to_sources(back, op_int(back->call, 2), op_saved_result(back, 1));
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

op_family sorting_ops = {&sort_op, &topk_op, NULL};
