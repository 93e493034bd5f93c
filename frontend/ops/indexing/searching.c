/* Binary search in sorted rows. */
#include "frontend/ops/indexing/searching.h"

#include "frontend/ops/family.h"

enum {
    SORTED,
    VALUES,
    RIGHT
};

static void check_search(op_call *call)
{
    expect_min_rank(call, SORTED, 1);
    const dg_shape *sorted = op_sizes(call, SORTED);
    const dg_shape *values = op_sizes(call, VALUES);
    if (sorted->rank > 1)
        expect_rank(call, VALUES, sorted->rank);
    for (int axis = 0; axis < sorted->rank - 1; axis++)
        SYM_REQUIRE(sym_eq(sorted->sizes[axis], values->sizes[axis]),
                    "the sorted rows %s and the values %s may differ only in their last size",
                    shape_text(sorted), shape_text(values));
}

static void meta_search(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){DG_INT64, *op_sizes(call, VALUES)};
}

/* The steps are unrolled for the longest row that the bounds allow, so that they fuse into one
 * kernel. They probe the same indices as PyTorch, which matters in a row with NaN. */
static ir_node *bisect(ir_node *sorted, ir_node *values, bool right)
{
    ir_graph *graph = sorted->graph;
    int axis = sorted->shape.rank - 1;
    sym length = sorted->shape.sizes[axis];
    if (!sym_prove(sym_gt(length, sym_const(0))))
        sorted = node_pad(sorted, &(dg_shape){1, {sym_const(0)}}, &(dg_shape){1, {sym_const(1)}},
                          node_like(sorted, 0));
    ir_node *last = ir_sym(graph, sym_offset(sorted->shape.sizes[axis], -1));
    ir_node *start = ir_broadcast(ir_int(graph, DG_INT64, 0), &values->shape);
    ir_node *end = ir_broadcast(ir_sym(graph, length), &values->shape);
    for (int64_t span = sym_range_of(length).max; span > 0; span /= 2) {
        ir_node *middle = node_div(node_add(start, end), node_like(start, 2));
        ir_node *probe = ir_gather(sorted, ir_binary(IR_MIN, middle, last), axis);
        ir_node *is_past = ir_binary(right ? IR_LT : IR_LE, values, probe);
        start = ir_select(is_past, start, ir_binary(IR_MIN, node_plus(middle, 1), end));
        end = ir_select(is_past, middle, end);
    }
    return start;
}

static void decompose_search(const op_call *call, ir_node **results)
{
    dg_tensor *both[] = {call->args[SORTED].tensor, call->args[VALUES].tensor};
    dg_dtype dtype = promoted_dtype(both, COUNT_OF(both));
    ir_node *sorted = node_widened(ir_cast(op_value(call, SORTED), dtype));
    ir_node *values = node_widened(ir_cast(op_value(call, VALUES), dtype));
    if (sorted->shape.rank == 1)
        values = node_flatten(values);
    results[0] = ir_reshape(bisect(sorted, values, op_int(call, RIGHT)), op_sizes(call, VALUES));
}

static const op_def search_op = {
    .name = "dimguard::searchsorted",
    .signature = "(Tensor sorted_sequence, Tensor self, bool right=False) -> Tensor",
    .check = check_search,
    .meta = meta_search,
    .decompose = decompose_search,
    .samples = "int64[7]^8 float32[9]! False; float32[2,5]% int32[2,4]% True; float32[0] 1.5 False",
};

dg_tensor *op_searchsorted(dg_tensor *sorted, dg_tensor *values, bool right)
{
    return op_apply(op_internal_caller, &search_op,
                    OP_ARGS(arg_tensor(sorted), arg_tensor(values), arg_int(right)));
}

op_family searching_ops = {&search_op, NULL};
