/* Ops whose results' sizes depend on the data. */
#include "frontend/ops/elementwise/pointwise.h"

/* The indices of a bool vector's true elements, of which there are at least `min_count`. */
static ir_node *true_positions(ir_node *mask, sym min_count)
{
    ir_graph *graph = mask->graph;
    sym length = mask->shape.sizes[0];
    ir_node *ones = ir_cast(mask, DG_INT64);
    sym_range range = {sym_range_of(min_count).min, sym_range_of(length).max};
    sym count = ir_bind(ir_reduce(IR_ADD, ones, 1), range);
    sym_assume(sym_and(sym_ge(count, min_count), sym_le(count, length)));

    /* Stream compaction: each true element's index is scattered to the number of true elements
     * before it. The others go to a spare slot at the end. */
    ir_node *slots = ir_select(mask, node_plus(ir_scan(IR_ADD, ones, 0), -1), ir_sym(graph, count));
    ir_node *empty = ir_broadcast(node_like(ones, 0), &(dg_shape){1, {sym_offset(count, 1)}});
    ir_node *packed = ir_scatter(empty, slots, ir_iota(graph, length), 0, IR_SELECT);
    return ir_slice(packed, 0, sym_const(0), count, sym_const(1));
}

static void meta_nonzero(const op_call *call, op_meta *results)
{
    dg_shape sizes = {2, {sym_const(OP_SIZE_FROM_DATA), sym_const(op_sizes(call, 0)->rank)}};
    results[0] = (op_meta){DG_INT64, sizes};
}

static void decompose_nonzero(const op_call *call, ir_node **results)
{
    const dg_shape *sizes = op_sizes(call, 0);
    ir_node *mask = node_flatten(ir_cast(op_value(call, 0), DG_BOOL));
    ir_node *rest = ir_unsqueeze(true_positions(mask, sym_const(0)), 1);
    if (sizes->rank == 0) {
        results[0] = ir_slice(rest, 1, sym_const(0), sym_const(0), sym_const(1));
        return;
    }
    ir_node *columns[DG_MAX_RANK];
    for (int axis = sizes->rank - 1; axis > 0; axis--) {
        ir_node *size = node_size_like(rest, sizes->sizes[axis]);
        columns[axis] = ir_binary(IR_FLOOR_MOD, rest, size);
        rest = ir_binary(IR_FLOOR_DIV, rest, size);
    }
    columns[0] = rest;
    results[0] = ir_concat(columns, sizes->rank, 1);
}

static const op_def nonzero_op = {
    .name = "aten::nonzero",
    .signature = "(Tensor self) -> Tensor",
    .meta = meta_nonzero,
    .decompose = decompose_nonzero,
    .samples = "bool[2,3,4]; float32[9]!; int32[0,2]; bool[]",
};

dg_tensor *dg_nonzero_at(const char *where, dg_tensor *x)
{
    return op_apply(where, &nonzero_op, OP_ARGS(arg_tensor(x)));
}

static void meta_data_sized_vector(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), {1, {sym_const(OP_SIZE_FROM_DATA)}}};
}

static void check_masked_select(op_call *call)
{
    expect_dtype(call, "a mask", op_dtype(call, 1), BOOLS);
    pointwise_require_broadcast(call);
}

static void decompose_masked_select(const op_call *call, ir_node **results)
{
    dg_shape sizes = pointwise_shape(call);
    ir_node *x = node_flatten(ir_broadcast(op_value(call, 0), &sizes));
    ir_node *mask = node_flatten(ir_broadcast(op_value(call, 1), &sizes));
    results[0] = ir_gather(x, true_positions(mask, sym_const(0)), 0);
}

/* The nth selected element reads the nth gradient. The others read a zero that is padded in
 * front. */
static dg_tensor *masked_select_gradient(const op_backward *back)
{
    dg_shape common =
        broadcast_shape(&shape_only_arg(back, 0)->shape, &shape_only_arg(back, 1)->shape);
    dg_tensor *mask = dg_flatten(dg_expand(op_saved(back, 1), common), 0, -1);
    dg_tensor *ordinals = dg_mul(dg_cumsum(mask, 0), mask);
    dg_tensor *g = op_take(dg_pad(result_grad(back), DG_SHAPE(1, 0), 0), 0, ordinals);
    return unbroadcast(back, dg_reshape(g, common));
}

static const op_def masked_select_op = {
    .name = "aten::masked_select",
    .signature = "(Tensor self, Tensor mask) -> Tensor",
    .check = check_masked_select,
    .meta = meta_data_sized_vector,
    .decompose = decompose_masked_select,
    .gradient = masked_select_gradient,
    .samples = "float32[3,4] bool[4]; int32[3] bool[2,3]; float32[0] bool[0]",
};

dg_tensor *dg_masked_select_at(const char *where, dg_tensor *x, dg_tensor *mask)
{
    return op_apply(where, &masked_select_op, OP_ARGS(arg_tensor(x), arg_tensor(mask)));
}

static void decompose_unique(const op_call *call, ir_node **results)
{
    ir_node *x = node_flatten(node_widened(op_value(call, 0)));
    ir_node *sorted = ir_gather(x, ir_argsort(x, 0, false), 0);
    ir_node *previous = node_pad(sorted, &(dg_shape){1, {sym_const(1)}},
                                 &(dg_shape){1, {sym_const(-1)}}, node_like(x, 0));
    ir_node *is_first = node_equals(node_iota(call->graph, &x->shape, 0), 0);
    ir_node *is_new = ir_binary(IR_OR, is_first, ir_binary(IR_NE, sorted, previous));
    ir_node *positions = true_positions(is_new, sym_min(x->shape.sizes[0], sym_const(1)));
    results[0] = ir_cast(ir_gather(sorted, positions, 0), op_dtype(call, 0));
}

static const op_def unique_op = {
    .name = "dimguard::unique",
    .signature = "(Tensor self) -> Tensor",
    .meta = meta_data_sized_vector,
    .decompose = decompose_unique,
    .samples = "int32[4,5]; float32[0]; bool[6]; float16[]",
};

dg_tensor *dg_unique_at(const char *where, dg_tensor *x)
{
    return op_apply(where, &unique_op, OP_ARGS(arg_tensor(x)));
}

op_family data_sized_ops = {&nonzero_op, &masked_select_op, &unique_op, NULL};
