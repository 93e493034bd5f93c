/* Strength reduction for elementwise ops, where a constant operand or a softmax pattern allows it.
 * Other float constants are read from memory, so kernels that differ only in them share their
 * code. */
#include <math.h>

#include "codegen/loop/math.h"
#include "codegen/lower/lower.h"

/* A power of two with a smaller exponent than this has an exact reciprocal in float32 and float64.
 */
#define MAX_EXPONENT 100

/* If the node is x minus a maximum over elements that include x, that reduction; otherwise NULL. */
static const fused_node *subtracted_maximum(sym_env *env, const fused_node *node)
{
    if (node->op != IR_SUB)
        return NULL;
    position result_pos = position_of_any(env, &node->shape);
    position pos = result_pos;
    const fused_node *maximum = position_follow(node->operands[1], &pos);
    if (maximum->op != IR_REDUCE || maximum->ir->combine != IR_MAX ||
        maximum->operands[0] != node->operands[0])
        return NULL;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!fused_reduces_axis(maximum, axis) && !sym_same(pos.at[axis], result_pos.at[axis]))
            return NULL;
    return maximum;
}

/* A softmax's sum is at least 1, unless it is NaN or empty, so its reciprocal cannot overflow. */
static bool is_softmax_sum(sym_env *env, const fused_node *node)
{
    while (fused_is_view(node))
        node = node->operands[0];
    if (node->op != IR_REDUCE || node->ir->combine != IR_ADD || node->operands[0]->op != IR_EXP)
        return false;
    const fused_node *maximum = subtracted_maximum(env, node->operands[0]->operands[0]);
    return maximum && maximum->ir->axes == node->ir->axes;
}

static loop_value *divide_by_reciprocal(lowering *lower, const fused_node *node,
                                        const position *pos)
{
    loop_function *fn = lower->fn;
    double number = fused_number(node->operands[1]);
    int exponent = 0;
    loop_value *divisor = NULL;
    if (frexp(number, &exponent) == 0.5 && exponent > -MAX_EXPONENT && exponent < MAX_EXPONENT)
        divisor = loop_number(fn, node->dtype, number);
    else if (is_softmax_sum(lower->env, node->operands[1]))
        divisor = lower_element(lower, node->operands[1], pos);
    else
        return NULL;
    return loop_binary(fn, LOOP_MUL, lower_element(lower, node->operands[0], pos),
                       loop_binary(fn, LOOP_DIV, loop_number(fn, node->dtype, 1), divisor));
}

/* erf(x / c), as in GELU, multiplies by the reciprocal. erf never magnifies its argument's relative
 * error, so that costs under an ulp, and it halves the divisions on a long dependency chain. */
static loop_value *match_erf_of_quotient(lowering *lower, const fused_node *quotient,
                                         const position *pos)
{
    loop_function *fn = lower->fn;
    if (quotient->op != IR_DIV || quotient->storage != STORAGE_NONE ||
        quotient->dtype != DG_FLOAT32)
        return NULL;
    double divisor = fabs(fused_number(quotient->operands[1]));
    if (!(divisor > ldexp(1, -MAX_EXPONENT) && divisor < ldexp(1, MAX_EXPONENT)))
        return NULL;
    loop_value *reciprocal = loop_binary(fn, LOOP_DIV, loop_number(fn, DG_FLOAT32, 1),
                                         lower_element(lower, quotient->operands[1], pos));
    return math_erf(fn, loop_binary(fn, LOOP_MUL, lower_element(lower, quotient->operands[0], pos),
                                    reciprocal));
}

static loop_value *match_one_plus_exp(lowering *lower, const fused_node *node, const position *pos)
{
    for (int i = 0; i < 2; i++) {
        const fused_node *term = node->operands[i];
        if (term->op == IR_EXP && term->storage == STORAGE_NONE &&
            fused_number(node->operands[1 - i]) == 1)
            return math_one_plus_exp(lower->fn, lower_element(lower, term->operands[0], pos));
    }
    return NULL;
}

loop_value *lower_strength_reduce(lowering *lower, const fused_node *node, const position *pos)
{
    loop_function *fn = lower->fn;
    const fused_node *first = node->operands[0];
    if (!loop_is_float(node->dtype))
        return NULL;
    if (node->op == IR_POW && fused_scalar(node->operands[1]))
        return math_pow(fn, lower_element(lower, first, pos),
                        loop_number(fn, node->dtype, fused_number(node->operands[1])));
    /* A constant right operand that is not NaN needs no select to propagate its NaN. */
    if ((node->op == IR_MIN || node->op == IR_MAX) && !isnan(fused_number(node->operands[1])))
        return (node->op == IR_MIN ? loop_min : loop_max)(
            fn, lower_element(lower, first, pos), lower_element(lower, node->operands[1], pos));
    if (node->op == IR_EXP && subtracted_maximum(lower->env, first))
        return math_exp_of_nonpositive(fn, lower_element(lower, first, pos));
    if (node->op == IR_ERF)
        return match_erf_of_quotient(lower, first, pos);
    if (node->op == IR_DIV)
        return divide_by_reciprocal(lower, node, pos);
    return node->op == IR_ADD ? match_one_plus_exp(lower, node, pos) : NULL;
}
