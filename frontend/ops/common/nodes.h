/* Builders of IR nodes, for decompositions. Operands have one dtype, which is not a 16-bit
 * float. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_NODES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_NODES_H

#include "frontend/ops/common/dtypes.h"
#include "frontend/ops/common/shapes.h"

/* A constant in the dtype of `x`. */
static inline ir_node *node_like(const ir_node *x, double value)
{
    return ir_float(x->graph, x->dtype, value);
}

/* A size as a scalar in the dtype of `x`. */
static inline ir_node *node_size_like(const ir_node *x, sym size)
{
    return ir_cast(ir_sym(x->graph, size), x->dtype);
}

/* The value converted to its compute_dtype. */
static inline ir_node *node_widened(ir_node *x)
{
    return ir_cast(x, compute_dtype(x->dtype));
}

static inline ir_node *node_add(ir_node *a, ir_node *b)
{
    return ir_binary(IR_ADD, a, b);
}

static inline ir_node *node_sub(ir_node *a, ir_node *b)
{
    return ir_binary(IR_SUB, a, b);
}

static inline ir_node *node_mul(ir_node *a, ir_node *b)
{
    return ir_binary(IR_MUL, a, b);
}

static inline ir_node *node_div(ir_node *a, ir_node *b)
{
    return ir_binary(IR_DIV, a, b);
}

static inline ir_node *node_plus(ir_node *x, double amount)
{
    return node_add(x, node_like(x, amount));
}

static inline ir_node *node_times(ir_node *x, double factor)
{
    return node_mul(x, node_like(x, factor));
}

static inline ir_node *node_below(ir_node *x, double bound)
{
    return ir_binary(IR_LT, x, node_like(x, bound));
}

static inline ir_node *node_equals(ir_node *x, double value)
{
    return ir_binary(IR_EQ, x, node_like(x, value));
}

/* Each element's index along one axis of these sizes, as int64. */
ir_node *node_iota(ir_graph *graph, const dg_shape *sizes, int axis);

/* A vector that lies along one axis of these sizes, repeated along the others. */
ir_node *node_along(ir_node *vector, const dg_shape *sizes, int axis);

/* True on and above, or on and below, a diagonal of a matrix of these sizes. */
ir_node *node_triangle(ir_graph *graph, const dg_shape *matrix, sym diagonal, bool upper);

/* As numpy.take: the axes of the index replace `axis`. The index must be in range. */
ir_node *node_take(ir_node *x, int axis, ir_node *index);

/* As ir_scatter, but it also accepts 16-bit floats, and adds or multiplies bools as OR or AND. */
ir_node *node_scatter(ir_node *base, ir_node *index, ir_node *updates, int axis, ir_op combine);

/* Flattens `count` axes from `first` into one. */
ir_node *node_join_axes(ir_node *x, int first, int count);

ir_node *node_flatten(ir_node *x);
ir_node *node_flip(ir_node *x, uint32_t axes);
ir_node *node_transpose(ir_node *x, int axis, int other_axis);

/* Reshape a scalar to one element, and such a result back to a scalar if `like` is one. */
ir_node *node_at_least_1d(ir_node *x);
ir_node *node_with_rank_of(ir_node *x, const ir_node *like);

/* Pads the last axes, one amount each, with the scalar. A negative amount crops. */
ir_node *node_pad(ir_node *x, const dg_shape *before, const dg_shape *after, ir_node *fill);

/* Inserts `step` - 1 zeros after each element along the axis. */
ir_node *node_dilate(ir_node *x, int axis, sym step);

/* Like ir_reduce, these keep the axes with size 1. */
ir_node *node_mean(ir_node *x, uint32_t axes);

ir_node *node_softmax(ir_node *x, int axis);

/* Both operands have rank 2 or more, and their batch sizes broadcast. */
ir_node *node_matmul(ir_node *a, ir_node *b);

#endif
