/* The sliding windows that a convolution or a pool reads. A tap is one position in a window. */
#ifndef DIMGUARD_CODEGEN_REWRITE_WINDOWS_H
#define DIMGUARD_CODEGEN_REWRITE_WINDOWS_H

#include "ir/graph.h"

/* Windows, as a view of a padded source. */
typedef struct window_parts {
    dg_shape sizes;
    ir_view_map view;
    ir_node *pad; /* With a constant; or NULL. */
    ir_node *source;
} window_parts;

window_parts windows_take_apart(ir_node *windows);

/* Whether that axis of the windows is contiguous in memory. */
bool windows_are_adjacent(const window_parts *parts, int axis);
bool windows_are_padded(const window_parts *parts, int source_axis);

/* A product that reads its left operand in place, through windows: a convolution, a pool, which has
 * no weights, or a matmul by a constant matrix of small integers, whose window is a row. */
typedef struct windowed_product {
    /* The last axis is contiguous and unpadded in the source. If no such source exists, the source
     * is the windows node itself. */
    window_parts parts;
    ir_op combine;
    dg_shape taps; /* The sizes of one window. */
    int64_t groups;
    int64_t inputs; /* This and `outputs` are per group. */
    int64_t outputs;
    bool is_depthwise; /* Each output reads its own channel. It counts as one group and input. */
} windowed_product;

/* NULL if the node is not such a product. */
const windowed_product *windowed_product_of(arena *owner, const ir_node *node);

#endif
