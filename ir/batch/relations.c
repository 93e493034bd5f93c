/* Relational bounds. x - max(x) is at most 0. For x >= 0, x / sum(x) is from 0 to 1. The magnitude
 * of x / rms(x) is at most the square root of the row's length, however large x is, so the bounds
 * on a deep model's values start afresh at each normalisation. */
#include <math.h>

#include "base/dtype.h"
#include "ir/batch/values.h"

/* With a smaller epsilon, squares that underflow could make the quotient exceed its bound. */
#define MIN_EPSILON 1e-30

/* This factor covers the rounding of the sum, the root and the quotient. */
#define SLACK 1.01

/* The scalar constant that the node broadcasts, or NaN. */
static double broadcast_constant(const ir_node *node)
{
    while (node->op == IR_VIEW || node->op == IR_RESHAPE)
        node = node->operands[0];
    return node->op == IR_CONSTANT && sym_is(shape_numel(&node->shape), 1)
               ? element_load_float(node->dtype, node->constant.data)
               : NAN;
}

/* The node's operand, if the node is a view that only broadcasts axes of size 1; or NULL. */
static const ir_node *broadcast_source(const ir_node *node)
{
    if (node->op != IR_VIEW || node->operands[0]->shape.rank != node->shape.rank)
        return NULL;
    const ir_node *source = node->operands[0];
    for (int axis = 0; axis < node->shape.rank; axis++) {
        subaxis part = subaxis_whole(&source->shape, axis);
        subaxis kept;
        if (!sym_is(part.extent, 1) &&
            (subaxis_forward(node, 0, part, &kept) != SUBAXIS_KEPT || !subaxis_same(kept, part)))
            return NULL;
    }
    return source;
}

static const ir_node *reduced_by(const ir_node *node, ir_op combine)
{
    return node && node->op == IR_REDUCE && node->combine == combine ? node->operands[0] : NULL;
}

static bool is_square_of(const ir_node *square, const ir_node *x)
{
    return square && square->operand_count == 2 && square->operands[0] == x &&
           ((square->op == IR_MUL && square->operands[1] == x) ||
            (square->op == IR_POW && broadcast_constant(square->operands[1]) == 2));
}

/* x / sqrt(sum(x * x) / count + epsilon), with the sum along `axes`. */
typedef struct normalisation {
    double count; /* 0 if the node is not a normalisation. */
    uint32_t axes;
} normalisation;

static normalisation match_root_mean_square(const ir_node *root, const ir_node *x)
{
    for (int i = 0; root && root->op == IR_SQRT && root->operands[0]->op == IR_ADD && i < 2; i++) {
        const ir_node *mean = root->operands[0]->operands[i];
        if (broadcast_constant(root->operands[0]->operands[1 - i]) >= MIN_EPSILON &&
            mean->op == IR_DIV && is_square_of(reduced_by(mean->operands[0], IR_ADD), x) &&
            broadcast_constant(mean->operands[1]) >= 1)
            return (normalisation){broadcast_constant(mean->operands[1]), mean->operands[0]->axes};
    }
    return (normalisation){0};
}

static const ir_node *reciprocal_operand(const ir_node *node)
{
    return node && node->op == IR_DIV && broadcast_constant(node->operands[0]) == 1
               ? node->operands[1]
               : NULL;
}

static normalisation normalisation_of(const ir_node *node)
{
    normalisation found = {0};
    if (node->op == IR_DIV)
        found = match_root_mean_square(broadcast_source(node->operands[1]), node->operands[0]);
    for (int i = 0; node->op == IR_MUL && i < 2 && found.count == 0; i++)
        found = match_root_mean_square(reciprocal_operand(broadcast_source(node->operands[i])),
                                       node->operands[1 - i]);
    return found;
}

double norm_from_relation(const ir_node *node, int axis)
{
    normalisation found = normalisation_of(node);
    return found.axes >> axis & 1 ? SLACK * sqrt(found.count) : INFINITY;
}

bool range_from_relation(const ir_node *node, number_range *out)
{
    if (!dtype_is_float(node->dtype))
        return false;
    const ir_node *x = node->operands[0];
    const ir_node *statistic = broadcast_source(node->operands[1]);
    if (node->op == IR_SUB && reduced_by(statistic, IR_MAX) == x) {
        *out = (number_range){-INFINITY, 0, true};
        return true;
    }
    if (node->op == IR_DIV && x->op == IR_EXP && reduced_by(statistic, IR_ADD) == x) {
        *out = (number_range){0, SLACK, true};
        return true;
    }
    double max = SLACK * sqrt(normalisation_of(node).count);
    if (max > 0)
        *out = (number_range){-max, max, true};
    return max > 0;
}
