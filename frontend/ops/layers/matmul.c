/* Matrix products, and the layers made of them. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/nodes.h"

#include <math.h>

static sym last_size(const shape *sizes, int from_end)
{
    return sizes->sizes[sizes->rank - from_end];
}

static shape batch_of(const shape *sizes)
{
    return shape_part(sizes, 0, sizes->rank > 2 ? sizes->rank - 2 : 0);
}

static shape joint_batch(const shape *a, const shape *b)
{
    shape batch_a = batch_of(a);
    shape batch_b = batch_of(b);
    return broadcast_shape(&batch_a, &batch_b);
}

static void require_product(const shape *a, sym inner_a, const shape *b, sym inner_b)
{
    SYM_REQUIRE(sym_eq(inner_a, inner_b),
                "to multiply %s by %s, the inner sizes %s and %s must be equal", shape_text(a),
                shape_text(b), sym_text(inner_a), sym_text(inner_b));
    shape batch_a = batch_of(a);
    shape batch_b = batch_of(b);
    require_broadcast(&batch_a, &batch_b);
}

static void expect_factors(const op_call *call, int count, dtype_set accepted, int least_rank)
{
    expect_dtype(call, "operands", op_dtype(call, 0), accepted);
    for (int arg = 0; arg < count; arg++) {
        expect_same_dtype(call, arg);
        expect_rank_from(call, arg, least_rank);
    }
}

static void check_matmul(op_call *call)
{
    const shape *a = op_sizes(call, 0);
    const shape *b = op_sizes(call, 1);
    expect_factors(call, 2, NUMBERS, 1);
    require_product(a, last_size(a, 1), b, last_size(b, b->rank > 1 ? 2 : 1));
}

static void meta_matmul(const op_call *call, op_meta *results)
{
    const shape *a = op_sizes(call, 0);
    const shape *b = op_sizes(call, 1);
    results[0] = (op_meta){op_dtype(call, 0), joint_batch(a, b)};
    if (a->rank > 1)
        shape_append(&results[0].shape, last_size(a, 2));
    if (b->rank > 1)
        shape_append(&results[0].shape, last_size(b, 1));
}

/* A vector is a row on the left and a column on the right, and that axis is dropped again. */
static ir_node *product(ir_node *a, ir_node *b)
{
    bool is_row = a->shape.rank == 1;
    bool is_column = b->shape.rank == 1;
    ir_node *result =
        node_matmul(is_row ? ir_unsqueeze(a, 0) : a, is_column ? ir_unsqueeze(b, 1) : b);
    uint32_t dropped = (is_row ? 1U : 0U) | (is_column ? 2U : 0U);
    return dropped ? ir_squeeze(result, dropped << (result->shape.rank - 2)) : result;
}

static void decompose_matmul(const op_call *call, ir_node **results)
{
    ir_node *a = node_widened(op_value(call, 0));
    results[0] = ir_cast(product(a, node_widened(op_value(call, 1))), op_dtype(call, 0));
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

static shape linear_sizes(const op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
    return with_size(sizes, sizes->rank - 1, op_sizes(call, 1)->sizes[0]);
}

static void check_linear(op_call *call)
{
    expect_factors(call, 2, NUMBERS, 1);
    expect_rank(call, 1, 2);
    expect_same_dtype(call, 2);
    const shape *x = op_sizes(call, 0);
    require_product(x, last_size(x, 1), op_sizes(call, 1), last_size(op_sizes(call, 1), 1));
    shape sizes = linear_sizes(call);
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
    ir_node *y = product(node_widened(op_value(call, 0)), weight);
    if (op_value(call, 2))
        y = node_add(y, ir_broadcast(node_widened(op_value(call, 2)), &y->shape));
    results[0] = ir_cast(y, op_dtype(call, 0));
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

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    IS_CAUSAL
};

static shape score_sizes(const op_call *call)
{
    shape sizes = joint_batch(op_sizes(call, QUERY), op_sizes(call, KEY));
    shape_append(&sizes, last_size(op_sizes(call, QUERY), 2));
    shape_append(&sizes, last_size(op_sizes(call, KEY), 2));
    return sizes;
}

static void check_attention(op_call *call)
{
    const shape *query = op_sizes(call, QUERY);
    const shape *key = op_sizes(call, KEY);
    const shape *value = op_sizes(call, VALUE);
    expect_factors(call, 3, FLOATS, 2);
    require_product(query, last_size(query, 1), key, last_size(key, 1));
    shape scores = score_sizes(call);
    require_product(&scores, last_size(key, 2), value, last_size(value, 2));
    if (call->args[MASK].tensor) {
        if (op_dtype(call, MASK) != DG_BOOL)
            expect_same_dtype(call, MASK);
        require_broadcast_to(op_sizes(call, MASK), &scores);
    }
}

static void meta_attention(const op_call *call, op_meta *results)
{
    shape scores = score_sizes(call);
    results[0] = (op_meta){op_dtype(call, QUERY), joint_batch(&scores, op_sizes(call, VALUE))};
    shape_append(&results[0].shape, last_size(&scores, 2));
    shape_append(&results[0].shape, last_size(op_sizes(call, VALUE), 1));
}

static ir_node *masked(ir_node *scores, ir_node *mask)
{
    mask = ir_broadcast(node_widened(mask), &scores->shape);
    if (mask->dtype != DG_BOOL)
        return node_add(scores, mask);
    return ir_select(mask, scores, node_like(scores, -INFINITY));
}

static void decompose_attention(const op_call *call, ir_node **results)
{
    ir_node *query = node_widened(op_value(call, QUERY));
    ir_node *key = node_widened(op_value(call, KEY));
    ir_node *scores =
        node_matmul(query, node_transpose(key, key->shape.rank - 2, key->shape.rank - 1));
    sym width = sym_max(last_size(&query->shape, 1), sym_const(1));
    scores = node_mul(scores, node_rsqrt(node_size_like(query, width)));
    int last = scores->shape.rank - 1;
    if (op_int(call, IS_CAUSAL)) {
        shape matrix = shape_part(&scores->shape, last - 1, last + 1);
        scores = masked(scores, node_triangle(call->graph, &matrix, sym_const(0), false));
    }
    ir_node *mask = op_value(call, MASK);
    if (mask)
        scores = masked(scores, mask);
    ir_node *weights = node_softmax(scores, last);
    if (mask) { /* A query that may attend to nothing gives zeros. */
        ir_node *is_shut = node_equals(ir_reduce(IR_MAX, scores, 1U << last), -INFINITY);
        weights = ir_select(is_shut, node_like(weights, 0), weights);
    }
    results[0] =
        ir_cast(node_matmul(weights, node_widened(op_value(call, VALUE))), op_dtype(call, QUERY));
}

static const op_def attention_op = {
    .name = "dimguard::scaled_dot_product_attention",
    .signature = "(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
                 "bool is_causal=False) -> Tensor",
    .check = check_attention,
    .meta = meta_attention,
    .decompose = decompose_attention,
    .gradient = attention_gradient,
    .samples = "float32[2,3,4] float32[2,5,4] float32[2,5,2] None True;"
               "float32[2,6,4] float32[2,2,4] float32[2,2,3] bool[6,2] False;"
               "float32[3,4] float32[5,4] float32[5,2] float32[1,5] False;"
               "float64[3,2] float64[1,4,2] float64[2,4,3] None False",
};

dg_tensor *dg_scaled_dot_product_attention_at(const char *where, dg_tensor *query, dg_tensor *key,
                                              dg_tensor *value, dg_tensor *mask, bool is_causal)
{
    return op_apply(where, &attention_op,
                    OP_ARGS(arg_tensor(query), arg_tensor(key), arg_tensor(value),
                            arg_optional(mask), arg_int(is_causal)));
}

op_family product_ops = {&matmul_op, &linear_op, &attention_op, NULL};
