#include "codegen/rewrite/windows.h"

#include "ir/axes.h"
#include "ir/build.h"

/* A longer sum needs the accuracy that ordinary reductions give it. */
#define MAX_POOLED_TAPS 1024

static window_parts as_own_source(ir_node *windows)
{
    return (window_parts){windows->shape, ir_identity_map(windows->shape.rank), NULL, windows};
}

window_parts windows_take_apart(ir_node *windows)
{
    if (windows->op != IR_VIEW)
        return as_own_source(windows);
    window_parts parts = {windows->shape, *windows->view, NULL, windows->operands[0]};
    if (parts.source->op == IR_PAD && parts.source->operands[1]->origin == IR_FROM_CONSTANTS) {
        parts.pad = parts.source;
        parts.source = parts.pad->operands[0];
    }
    return parts;
}

bool windows_are_adjacent(const window_parts *parts, int axis)
{
    const dg_shape *stored = parts->pad ? &parts->pad->shape : &parts->source->shape;
    return sym_is(parts->view.steps[axis], 1) &&
           parts->view.axes[axis] >= shape_previous_axis(stored, stored->rank);
}

bool windows_are_padded(const window_parts *parts, int source_axis)
{
    return parts->pad &&
           !sym_same(parts->pad->shape.sizes[source_axis], parts->source->shape.sizes[source_axis]);
}

/* As windows_take_apart, but with a source in which the last axis is contiguous and unpadded. That
 * may be the pad, or the windows themselves. */
static window_parts windows_in_memory(ir_node *windows)
{
    window_parts parts = windows_take_apart(windows);
    int last = parts.sizes.rank - 1;
    if (sym_is(parts.sizes.sizes[last], 1))
        return parts;
    if (!windows_are_adjacent(&parts, last))
        return as_own_source(windows);
    if (windows_are_padded(&parts, parts.view.axes[last]))
        return (window_parts){parts.sizes, parts.view, NULL, parts.pad};
    return parts;
}

static dg_shape pooled_taps(const ir_node *reduction)
{
    const dg_shape *windows = &reduction->operands[0]->shape;
    int first = __builtin_ctz(reduction->axes);
    return shape_of(windows->rank - 1 - first, windows->sizes + first);
}

/* Whether a reduced axis and a kept one step along the same axis of the source. */
static bool windows_slide(const ir_node *reduction, int first_tap)
{
    const int *axes = reduction->operands[0]->view->axes;
    for (int tap = first_tap; tap < reduction->shape.rank - 1; tap++)
        for (int row = 0; row < first_tap; row++)
            if (axes[tap] >= 0 && axes[tap] == axes[row])
                return true;
    return false;
}

/* Whether the node reduces sliding windows that have their channels last. */
static bool pools_channels(const ir_node *node)
{
    if (node->op != IR_REDUCE || node->operands[0]->op != IR_VIEW || node->dtype == DG_BOOL)
        return false;
    ir_node *windows = node->operands[0];
    int last = node->shape.rank - 1;
    int first_tap = __builtin_ctz(node->axes);
    if (node->axes != (1U << last) - (1U << first_tap) || !windows_slide(node, first_tap))
        return false;
    dg_shape taps = pooled_taps(node);
    sym channels = node->shape.sizes[last];
    const ir_node *source = windows_in_memory(windows).source;
    return shape_is_fixed(&taps) && shape_numel(&taps).value <= MAX_POOLED_TAPS &&
           sym_is_const(channels) && channels.value > 1 && source != windows &&
           !shape_is_empty(&windows->shape) && !shape_is_empty(&source->shape);
}

/* Whether all batches of a matmul's right operand are one matrix that is known when compiling. */
static bool is_constant_matrix(const ir_node *right)
{
    int depth = right->shape.rank - 2;
    if (!node_is_broadcast_along(right, 0, depth))
        return false;
    if (right->op != IR_VIEW)
        return right->origin == IR_FROM_CONSTANTS;
    bool is_fixed = right->operands[0]->origin == IR_FROM_CONSTANTS;
    for (int axis = depth; axis < right->shape.rank; axis++)
        is_fixed &=
            sym_is_const(right->shape.sizes[axis]) && sym_is_const(right->view->steps[axis]);
    for (int axis = 0; axis < right->operands[0]->shape.rank; axis++)
        is_fixed &= sym_is_const(right->view->starts[axis]);
    return is_fixed;
}

const windowed_product *windowed_product_of(arena *owner, const ir_node *node)
{
    windowed_product product = {.combine = IR_ADD, .groups = 1};
    const dg_shape *weights = node->operand_count == 2 ? &node->operands[1]->shape : NULL;
    if (weights && node->op == IR_CONVOLUTION) {
        product.taps = shape_of(weights->rank - 3, weights->sizes + 1);
        product.groups = weights->sizes[0].value;
    } else if (pools_channels(node)) {
        product.combine = node->combine;
        product.taps = pooled_taps(node);
        product.groups = node->shape.sizes[node->shape.rank - 1].value;
    } else if (node->op != IR_MATMUL || node->operands[0]->dtype == node->dtype ||
               !is_constant_matrix(node->operands[1])) {
        return NULL;
    }
    product.inputs = weights ? weights->sizes[weights->rank - 2].value : 1;
    product.outputs = weights ? weights->sizes[weights->rank - 1].value : 1;
    product.is_depthwise = product.groups > 1 && product.inputs == 1 && product.outputs == 1;
    if (product.is_depthwise) {
        product.outputs = product.groups;
        product.groups = 1;
    }
    product.parts = windows_in_memory(node->operands[0]);
    return ARENA_COPY(owner, windowed_product, &product, 1);
}
