/* Gradients of matrix products, attention and norms. */
#include "frontend/ops/common/gradients.h"

#include <math.h>

static dg_tensor *transposed(dg_tensor *x)
{
    return dg_transpose(x, -2, -1);
}

/* A matrix with a row for each vector along the last axis. */
static dg_tensor *as_rows(dg_tensor *x)
{
    return dg_reshape(x,
                      DG_SHAPE(list_product(sizes_between(x, 0, rank_of(x) - 1)), size_of(x, -1)));
}

dg_tensor *matmul_gradient(const op_backward *back)
{
    bool is_row = rank_of(sized(back, 0)) == 1;
    bool is_column = rank_of(sized(back, 1)) == 1;
    dg_tensor *g = incoming(back);
    g = is_column ? dg_unsqueeze(g, -1) : g;
    g = is_row ? dg_unsqueeze(g, -2) : g;
    if (back->arg == 0) {
        dg_tensor *b = operand(back, 1);
        return unbroadcast(back, dg_matmul(g, is_column ? dg_unsqueeze(b, 0) : transposed(b)));
    }
    dg_tensor *a = operand(back, 0);
    a = is_row ? dg_unsqueeze(a, 0) : a;
    /* One long product sums over the batch as well. */
    if (rank_of(sized(back, 1)) <= 2) {
        a = as_rows(a);
        g = as_rows(g);
    }
    dg_tensor *product = dg_matmul(transposed(a), g);
    return unbroadcast(back, is_column ? dg_select(product, -1, 0) : product);
}

dg_tensor *linear_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    if (back->arg == 0)
        return dg_matmul(g, operand(back, 1));
    if (back->arg == 1)
        return dg_matmul(transposed(as_rows(g)), as_rows(operand(back, 0)));
    return unbroadcast(back, g);
}

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    IS_CAUSAL
};

static dg_tensor *scaled(const op_backward *back, dg_tensor *x)
{
    sym width = sym_max(size_of(sized(back, QUERY), -1), sym_const(1));
    return dg_mul(x, dg_rsqrt(size_tensor(width, x->dtype)));
}

static dg_tensor *attention_weights(const op_backward *back)
{
    dg_tensor *shut = dg_float(-INFINITY);
    dg_tensor *scores =
        scaled(back, dg_matmul(operand(back, QUERY), transposed(operand(back, KEY))));
    if (op_int(back->call, IS_CAUSAL)) {
        dg_shape matrix = DG_SHAPE(size_of(scores, -2), size_of(scores, -1));
        scores = dg_where(dg_tril(dg_ones(matrix, DG_BOOL), 0), scores, shut);
    }
    dg_tensor *mask = op_saved(back, MASK);
    if (!mask)
        return dg_softmax(scores, -1);
    mask = dg_expand(mask, sizes_of(scores));
    scores = mask->dtype == DG_BOOL ? dg_where(mask, scores, shut) : dg_add(scores, mask);
    dg_tensor *sees_nothing = dg_eq(op_highest(scores, DG_AXES(-1), true), shut);
    return except_where(sees_nothing, dg_softmax(except_where(sees_nothing, scores), -1));
}

dg_tensor *attention_gradient(const op_backward *back)
{
    if (!*back->memo)
        *back->memo = attention_weights(back);
    dg_tensor *weights = *back->memo;
    dg_tensor *g = incoming(back);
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

/* The arguments are a tensor, a weight, a bias if the norm centres, and epsilon. */
static dg_tensor *norm_gradient(const op_backward *back, bool centres)
{
    dg_tensor *g = incoming(back);
    if (back->arg == 2)
        return unbroadcast(back, g);
    const dg_tensor *weight = sized(back, 1);
    dg_shape axes = axes_between(weight ? -rank_of(weight) : -1, 0);
    dg_tensor *x = operand(back, 0);
    x = centres ? dg_sub(x, dg_mean(x, axes, true)) : x;
    double epsilon = back->call->args[back->call->arg_count - 1].real;
    dg_tensor *scale = dg_rsqrt(plus(dg_mean(squared(x), axes, true), epsilon));
    dg_tensor *unit = dg_mul(x, scale);
    if (back->arg == 1)
        return unbroadcast(back, dg_mul(g, unit));
    g = weight ? dg_mul(g, operand(back, 1)) : g;
    dg_tensor *along = dg_mul(unit, dg_mean(dg_mul(g, unit), axes, true));
    return dg_mul(dg_sub(centres ? dg_sub(g, dg_mean(g, axes, true)) : g, along), scale);
}

dg_tensor *layer_norm_gradient(const op_backward *back)
{
    return norm_gradient(back, true);
}

dg_tensor *rms_norm_gradient(const op_backward *back)
{
    return norm_gradient(back, false);
}
