/* Scaled dot-product attention. */
#include "frontend/ops/layers/matmul.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    IS_CAUSAL
};

static dg_shape score_sizes(const op_call *call)
{
    dg_shape sizes = broadcast_batch(op_sizes(call, QUERY), op_sizes(call, KEY));
    shape_append(&sizes, last_size(op_sizes(call, QUERY), 2));
    shape_append(&sizes, last_size(op_sizes(call, KEY), 2));
    return sizes;
}

static void check_attention(op_call *call)
{
    const dg_shape *query = op_sizes(call, QUERY);
    const dg_shape *key = op_sizes(call, KEY);
    const dg_shape *value = op_sizes(call, VALUE);
    expect_matmul_operands(call, 3, FLOATS, 2);
    require_matmul_sizes(query, last_size(query, 1), key, last_size(key, 1));
    dg_shape scores = score_sizes(call);
    require_matmul_sizes(&scores, last_size(key, 2), value, last_size(value, 2));
    if (call->args[MASK].tensor) {
        if (op_dtype(call, MASK) != DG_BOOL)
            expect_same_dtype(call, MASK);
        require_broadcast_to(op_sizes(call, MASK), &scores);
    }
}

static void meta_attention(const op_call *call, op_meta *results)
{
    dg_shape scores = score_sizes(call);
    results[0] = (op_meta){op_dtype(call, QUERY), broadcast_batch(&scores, op_sizes(call, VALUE))};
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
        dg_shape matrix = shape_part(&scores->shape, last - 1, last + 1);
        scores = masked(scores, node_triangle(call->graph, &matrix, sym_const(0), false));
    }
    ir_node *mask = op_value(call, MASK);
    if (mask)
        scores = masked(scores, mask);
    ir_node *weights = node_softmax(scores, last);
    if (mask) { /* A query whose keys are all masked gives zeros. */
        ir_node *is_fully_masked = node_equals(ir_reduce(IR_MAX, scores, 1U << last), -INFINITY);
        weights = ir_select(is_fully_masked, node_like(weights, 0), weights);
    }
    results[0] =
        ir_cast(node_matmul(weights, node_widened(op_value(call, VALUE))), op_dtype(call, QUERY));
}

static dg_tensor *scaled(const op_backward *back, dg_tensor *x)
{
    sym width = sym_max(size_of(shape_only_arg(back, QUERY), -1), sym_const(1));
    return dg_mul(x, dg_rsqrt(size_tensor(width, x->dtype)));
}

static dg_tensor *attention_weights(const op_backward *back)
{
    dg_tensor *minus_infinity = dg_float(-INFINITY);
    dg_tensor *scores =
        scaled(back, dg_matmul(operand(back, QUERY), transposed(operand(back, KEY))));
    if (op_int(back->call, IS_CAUSAL)) {
        dg_shape matrix = DG_SHAPE(size_of(scores, -2), size_of(scores, -1));
        scores = dg_where(dg_tril(dg_ones(matrix, DG_BOOL), 0), scores, minus_infinity);
    }
    dg_tensor *mask = op_saved(back, MASK);
    if (!mask)
        return dg_softmax(scores, -1);
    mask = dg_expand(mask, sizes_of(scores));
    scores = mask->dtype == DG_BOOL ? dg_where(mask, scores, minus_infinity) : dg_add(scores, mask);
    dg_tensor *is_fully_masked =
        dg_eq(op_amax_or_identity(scores, DG_AXES(-1), true), minus_infinity);
    return except_where(is_fully_masked, dg_softmax(except_where(is_fully_masked, scores), -1));
}

static dg_tensor *attention_gradient(const op_backward *back)
{
    if (!*back->memo)
        *back->memo = attention_weights(back);
    dg_tensor *weights = *back->memo;
    dg_tensor *g = result_grad(back);
    if (back->arg == VALUE)
        return unbroadcast(back, dg_matmul(transposed(weights), g));
    g = op_sum_to_size(dg_matmul(g, transposed(operand(back, VALUE))), sizes_of(weights));
    g = dg_mul(weights, dg_sub(g, dg_sum(dg_mul(g, weights), DG_AXES(-1), true)));
    if (back->arg == QUERY)
        g = scaled(back, dg_matmul(g, operand(back, KEY)));
    else if (back->arg == KEY)
        g = scaled(back, dg_matmul(transposed(g), operand(back, QUERY)));
    return unbroadcast(back, g);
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

op_family attention_ops = {&attention_op, NULL};
