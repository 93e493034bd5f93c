/* Matrix products. */
#include "frontend/ops/layers/matmul.h"

static dg_shape batch_of(const dg_shape *sizes)
{
    return shape_part(sizes, 0, sizes->rank > 2 ? sizes->rank - 2 : 0);
}

dg_shape broadcast_batch(const dg_shape *a, const dg_shape *b)
{
    dg_shape batch_a = batch_of(a);
    dg_shape batch_b = batch_of(b);
    return broadcast_shape(&batch_a, &batch_b);
}

void require_matmul_sizes(const dg_shape *a, sym inner_a, const dg_shape *b, sym inner_b)
{
    SYM_REQUIRE(sym_eq(inner_a, inner_b),
                "to multiply %s by %s, the inner sizes %s and %s must be equal", shape_text(a),
                shape_text(b), sym_text(inner_a), sym_text(inner_b));
    dg_shape batch_a = batch_of(a);
    dg_shape batch_b = batch_of(b);
    require_broadcast(&batch_a, &batch_b);
}

void expect_matmul_operands(const op_call *call, int count, dtype_set accepted, int min_rank)
{
    expect_dtype(call, "operands", op_dtype(call, 0), accepted);
    for (int arg = 0; arg < count; arg++) {
        expect_same_dtype(call, arg);
        expect_min_rank(call, arg, min_rank);
    }
}

static void check_matmul(op_call *call)
{
    const dg_shape *a = op_sizes(call, 0);
    const dg_shape *b = op_sizes(call, 1);
    expect_matmul_operands(call, 2, NUMBERS, 1);
    require_matmul_sizes(a, last_size(a, 1), b, last_size(b, b->rank > 1 ? 2 : 1));
}

static void meta_matmul(const op_call *call, op_meta *results)
{
    const dg_shape *a = op_sizes(call, 0);
    const dg_shape *b = op_sizes(call, 1);
    results[0] = (op_meta){op_dtype(call, 0), broadcast_batch(a, b)};
    if (a->rank > 1)
        shape_append(&results[0].shape, last_size(a, 2));
    if (b->rank > 1)
        shape_append(&results[0].shape, last_size(b, 1));
}

/* Builds a matmul. A vector is treated as a row on the left and as a column on the right, and the
 * added axis is dropped from the result. */
static ir_node *product(ir_node *a, ir_node *b, bool may_quantize_left)
{
    bool is_row = a->shape.rank == 1;
    bool is_column = b->shape.rank == 1;
    ir_node *result =
        node_matmul(is_row ? ir_unsqueeze(a, 0) : a, is_column ? ir_unsqueeze(b, 1) : b);
    if (may_quantize_left && result->op == IR_MATMUL) {
        ir_node draft = *result;
        draft.may_quantize_left = true;
        result = ir_copy(a->graph, &draft, result->operands);
    }
    uint32_t dropped = (is_row ? 1U : 0U) | (is_column ? 2U : 0U);
    return dropped ? ir_squeeze(result, dropped << (result->shape.rank - 2)) : result;
}

static void decompose_matmul(const op_call *call, ir_node **results)
{
    ir_node *a = node_widened(op_value(call, 0));
    results[0] = ir_cast(product(a, node_widened(op_value(call, 1)), false), op_dtype(call, 0));
}

/* A matrix with a row for each vector along the last axis. */
static dg_tensor *as_rows(dg_tensor *x)
{
    return dg_reshape(x, DG_SHAPE(numel_between(x, 0, rank_of(x) - 1), size_of(x, -1)));
}

static dg_tensor *matmul_gradient(const op_backward *back)
{
    bool is_row = rank_of(shape_only_arg(back, 0)) == 1;
    bool is_column = rank_of(shape_only_arg(back, 1)) == 1;
    dg_tensor *g = result_grad(back);
    g = is_column ? dg_unsqueeze(g, -1) : g;
    g = is_row ? dg_unsqueeze(g, -2) : g;
    if (back->arg == 0) {
        dg_tensor *b = operand(back, 1);
        return unbroadcast(back, dg_matmul(g, is_column ? dg_unsqueeze(b, 0) : transposed(b)));
    }
    dg_tensor *a = operand(back, 0);
    a = is_row ? dg_unsqueeze(a, 0) : a;
    /* With the batch flattened into rows, one matmul also sums the gradient over the batch. */
    if (rank_of(shape_only_arg(back, 1)) <= 2) {
        a = as_rows(a);
        g = as_rows(g);
    }
    dg_tensor *product = dg_matmul(transposed(a), g);
    return unbroadcast(back, is_column ? dg_select(product, -1, 0) : product);
}

static const op_def matmul_op = {
    .name = "aten::matmul",
    .signature = "(Tensor self, Tensor other) -> Tensor",
    .check = check_matmul,
    .meta = meta_matmul,
    .decompose = decompose_matmul,
    .gradient = matmul_gradient,
    .samples = "float32[2,3] float32[3,4]T; float32[2,1,3,4] float32[3,4,2]; float32[3] float32[3];"
               "float32[3] float32[2,3,2]; int32[2,3] int32[3]; float32[2,0] float32[0,3];"
               "float16[2,3] float16[3,2]",
};

dg_tensor *dg_matmul_at(const char *where, dg_tensor *a, dg_tensor *b)
{
    return op_apply(where, &matmul_op, OP_ARGS(arg_tensor(a), arg_tensor(b)));
}

static dg_shape linear_sizes(const op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    return with_size(sizes, sizes->rank - 1, op_sizes(call, 1)->sizes[0]);
}

static void check_linear(op_call *call)
{
    expect_matmul_operands(call, 2, NUMBERS, 1);
    expect_rank(call, 1, 2);
    expect_same_dtype(call, 2);
    const dg_shape *x = op_sizes(call, 0);
    require_matmul_sizes(x, last_size(x, 1), op_sizes(call, 1), last_size(op_sizes(call, 1), 1));
    dg_shape sizes = linear_sizes(call);
    if (call->args[2].tensor)
        require_broadcast_to(op_sizes(call, 2), &sizes);
}

static void meta_linear(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), linear_sizes(call)};
}

static void decompose_linear(const op_call *call, ir_node **results)
{
    ir_node *weight = node_transpose(node_widened(op_value(call, 1)), 0, 1);
    ir_node *y = product(node_widened(op_value(call, 0)), weight, call->op->traits != NULL);
    if (op_value(call, 2))
        y = node_add(y, ir_broadcast(node_widened(op_value(call, 2)), &y->shape));
    results[0] = ir_cast(y, op_dtype(call, 0));
}

static dg_tensor *linear_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == 0)
        return dg_matmul(g, operand(back, 1));
    if (back->arg == 1)
        return dg_matmul(transposed(as_rows(g)), as_rows(operand(back, 0)));
    return unbroadcast(back, g);
}

static const op_def linear_op = {
    .name = "aten::linear",
    .signature = "(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    .check = check_linear,
    .meta = meta_linear,
    .decompose = decompose_linear,
    .gradient = linear_gradient,
    .samples = "float32[2,3,4] float32[5,4] float32[5]; float32[4] float32[2,4] None",
};

dg_tensor *dg_linear_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias)
{
    return op_apply(where, &linear_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(weight), arg_optional(bias)));
}

/* A linear layer whose input a kernel may quantise to int8. decompose_linear tells it from
 * aten::linear by its `traits` not being NULL. */
static const op_def quantizable_linear_op = {
    .name = "dimguard::quantizable_linear",
    .signature = "(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    .traits = "may round its input",
    .check = check_linear,
    .meta = meta_linear,
    .decompose = decompose_linear,
    .gradient = linear_gradient,
};

dg_tensor *op_quantizable_linear(dg_tensor *x, dg_tensor *weight, dg_tensor *bias)
{
    return op_apply(op_internal_caller, &quantizable_linear_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(weight), arg_optional(bias)));
}

op_family matmul_ops = {&matmul_op, &linear_op, NULL};
