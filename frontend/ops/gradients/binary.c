/* Gradients of the elementwise ops on several tensors. */
#include "frontend/ops/common/gradients.h"

dg_tensor *broadcast_gradient(const op_backward *back)
{
    return unbroadcast(back, incoming(back));
}

dg_tensor *sub_gradient(const op_backward *back)
{
    dg_tensor *g = broadcast_gradient(back);
    return back->arg == 0 ? g : dg_neg(g);
}

dg_tensor *mul_gradient(const op_backward *back)
{
    return unbroadcast(back, dg_mul(incoming(back), operand(back, 1 - back->arg)));
}

dg_tensor *div_gradient(const op_backward *back)
{
    dg_tensor *divisor = operand(back, 1);
    if (back->arg == 0)
        return unbroadcast(back, dg_div(incoming(back), divisor));
    dg_tensor *slope = dg_neg(dg_div(dg_div(operand(back, 0), divisor), divisor));
    return unbroadcast(back, dg_mul(incoming(back), slope));
}

/* For what is left after a division that rounds as `divide` does. */
static dg_tensor *rest_gradient(const op_backward *back,
                                dg_tensor *(*divide)(const char *where, dg_tensor *a, dg_tensor *b))
{
    if (back->arg == 0)
        return broadcast_gradient(back);
    dg_tensor *quotient = divide(op_inside, operand(back, 0), operand(back, 1));
    return unbroadcast(back, dg_mul(incoming(back), dg_neg(quotient)));
}

dg_tensor *remainder_gradient(const op_backward *back)
{
    return rest_gradient(back, dg_floor_divide_at);
}

dg_tensor *fmod_gradient(const op_backward *back)
{
    return rest_gradient(back, dg_trunc_divide_at);
}

dg_tensor *pow_gradient(const op_backward *back)
{
    dg_tensor *base = operand(back, 0);
    dg_tensor *exponent = operand(back, 1);
    if (back->arg == 0) {
        dg_tensor *slope = dg_mul(exponent, dg_pow(base, plus(exponent, -1)));
        return unbroadcast(back, except_where(is_zero(exponent), dg_mul(incoming(back), slope)));
    }
    dg_tensor *is_flat = dg_logical_and(is_zero(base), dg_ge(exponent, dg_float(0)));
    dg_tensor *slope = except_where(is_flat, dg_mul(outcome(back), dg_log(base)));
    return unbroadcast(back, dg_mul(incoming(back), slope));
}

dg_tensor *atan2_gradient(const op_backward *back)
{
    dg_tensor *y = operand(back, 0);
    dg_tensor *x = operand(back, 1);
    dg_tensor *spread = dg_add(squared(x), squared(y));
    dg_tensor *slope =
        except_where(is_zero(spread), dg_div(back->arg == 0 ? x : dg_neg(y), spread));
    return unbroadcast(back, dg_mul(incoming(back), slope));
}

static dg_tensor *halved_where(dg_tensor *condition, dg_tensor *x)
{
    return dg_where(condition, times(x, 0.5), x);
}

typedef dg_tensor *comparison(const char *where, dg_tensor *a, dg_tensor *b);

/* Of a choice between the first argument and `rival`: nothing where the argument `loses`, and half
 * at a tie. */
static dg_tensor *winner_gradient(const op_backward *back, int rival, comparison *loses)
{
    dg_tensor *own = op_saved(back, back->arg);
    dg_tensor *other = op_saved(back, rival - back->arg);
    dg_tensor *share = halved_where(dg_eq(own, other), incoming(back));
    return unbroadcast(back, except_where(loses(op_inside, own, other), share));
}

dg_tensor *minimum_gradient(const op_backward *back)
{
    return winner_gradient(back, 1, dg_gt_at);
}

dg_tensor *maximum_gradient(const op_backward *back)
{
    return winner_gradient(back, 1, dg_lt_at);
}

dg_tensor *where_gradient(const op_backward *back)
{
    dg_tensor *condition = op_saved(back, 0);
    dg_tensor *g = incoming(back);
    return unbroadcast(back,
                       back->arg == 1 ? only_where(condition, g) : except_where(condition, g));
}

dg_tensor *masked_fill_gradient(const op_backward *back)
{
    dg_tensor *mask = op_saved(back, 1);
    dg_tensor *g = incoming(back);
    return unbroadcast(back, back->arg == 0 ? except_where(mask, g) : only_where(mask, g));
}

enum {
    CLAMPED,
    LOW,
    HIGH
};

/* Bounds that are numbers let nothing through at a tie. */
static dg_tensor *gradient_between_numbers(const op_backward *back)
{
    dg_tensor *x = op_saved(back, CLAMPED);
    dg_tensor *g = incoming(back);
    g = sized(back, LOW) ? only_where(dg_gt(x, op_saved(back, LOW)), g) : g;
    return sized(back, HIGH) ? only_where(dg_lt(x, op_saved(back, HIGH)), g) : g;
}

/* A tie is shared unless the bounds meet. Bounds that cross give the upper one. */
static dg_tensor *gradient_between_tensors(const op_backward *back)
{
    dg_tensor *x = op_saved(back, CLAMPED);
    dg_tensor *low = op_saved(back, LOW);
    dg_tensor *high = op_saved(back, HIGH);
    dg_tensor *g = incoming(back);
    dg_tensor *is_open = dg_lt(low, high);
    if (back->arg == CLAMPED) {
        dg_tensor *ties = dg_logical_and(is_open, dg_logical_or(dg_eq(x, low), dg_eq(x, high)));
        return except_where(dg_logical_or(dg_lt(x, low), dg_gt(x, high)), halved_where(ties, g));
    }
    dg_tensor *ties = dg_logical_and(is_open, dg_eq(x, back->arg == LOW ? low : high));
    dg_tensor *wins = back->arg == LOW ? dg_logical_and(dg_lt(x, low), dg_le(low, high))
                                       : dg_logical_or(dg_gt(x, high), dg_lt(high, low));
    return only_where(dg_logical_or(wins, ties), halved_where(ties, g));
}

dg_tensor *clamp_gradient(const op_backward *back)
{
    const dg_tensor *low = sized(back, LOW);
    const dg_tensor *high = sized(back, HIGH);
    if (back->arg == CLAMPED && (!low || low->is_number) && (!high || high->is_number))
        return gradient_between_numbers(back);
    if (low && high)
        return unbroadcast(back, gradient_between_tensors(back));
    return low ? winner_gradient(back, LOW, dg_lt_at) : winner_gradient(back, HIGH, dg_gt_at);
}
