/* Sliding windows over the last axes of a tensor, for pooling and convolution. */
#ifndef DIMGUARD_FRONTEND_OPS_LAYERS_SLIDING_H
#define DIMGUARD_FRONTEND_OPS_LAYERS_SLIDING_H

#include "frontend/ops/common/nodes.h"

/* Each list has a value for each axis that the kernel slides over. */
typedef struct sliding {
    dg_shape kernel;
    dg_shape strides;
    dg_shape dilations;
    dg_shape before;
    dg_shape after;
    dg_shape positions; /* The output sizes: the number of windows along each axis. */
} sliding;

/* Requires lists of one length, and a positive kernel, strides and dilations. */
void sliding_require_valid(const sliding *slide);

/* The distance from a window's first element to its last, inclusive. */
sym sliding_extent(const sliding *slide, int axis);

/* The padded input size less the extent of one window. Negative if no window fits. */
sym sliding_slack(const sliding *slide, const dg_shape *input, int axis);

/* Requires that a window fits the padded input, and sets `positions` to those that do. */
void sliding_fit_windows(sliding *slide, const dg_shape *input);

/* The input's sizes with `positions` as the last ones. */
dg_shape sliding_result(const sliding *slide, const dg_shape *input);

/* Every window, as [..., positions..., kernel...]. Elements outside the input are the scalar
 * `fill`. */
ir_node *node_windows(ir_node *x, const sliding *slide, ir_node *fill);

/* `x` is [batch, channels, ...] and the filters are IR_CONVOLUTION's. The result has its channels
 * last, and node_channels_first moves them back to axis 1. */
ir_node *node_convolve(ir_node *x, ir_node *filters, const sliding *slide);
ir_node *node_channels_first(ir_node *x);

/* A transposed convolution, split into phases so that it multiplies none of the zeros that its
 * strides would insert. The weight is [groups, inputs, outputs, kernel...], and `positions` holds
 * the sizes of the result. The first function says whether the second can be used. */
bool sliding_supports_polyphase(const sliding *slide);
ir_node *node_polyphase_convolve(ir_node *x, ir_node *weight, const sliding *slide);

#endif
