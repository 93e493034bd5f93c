/* The sliding windows that a convolution or a pooling reads. */
#ifndef DIMGUARD_CODEGEN_REWRITE_WINDOWS_H
#define DIMGUARD_CODEGEN_REWRITE_WINDOWS_H

#include "ir/graph.h"

/* As a view of a padded source. */
typedef struct window_parts {
    shape sizes;
    ir_view_map view;
    ir_node *pad; /* With a constant; or NULL. */
    ir_node *source;
} window_parts;

window_parts windows_take_apart(ir_node *windows);

/* Whether steps along that axis of the windows are steps to the next element in memory. */
bool windows_are_adjacent(const window_parts *parts, int axis);
bool windows_are_padded(const window_parts *parts, int source_axis);

/* The parts that a direct kernel reads: the last axis lies side by side in the source, unpadded.
 * At worst the source is the windows themselves. */
window_parts windows_in_memory(ir_node *windows);

/* Whether the node reduces sliding windows that have their channels last. A depthwise kernel
 * without filters then computes it. */
bool pools_channels(const ir_node *node);

/* The sizes of the taps of a convolution, or of such a reduction. */
shape taps_of(const ir_node *node);

#endif
