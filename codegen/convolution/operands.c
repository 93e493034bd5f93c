/* Brings one convolution's operands into the form that its kernel reads. */
#include "base/integer.h"
#include "codegen/convolution/rewrite.h"
#include "codegen/fusion/position.h"

/* With fewer channels than this, runs along the image's lines are worth more than runs of them. */
#define FEW_CHANNELS 8

/* Of an image, to pay for packing the filters in every call. */
#define FEWEST_PLACES 16

/* A longer sum needs the accuracy that ordinary reductions give it. */
#define MOST_POOLED_TAPS 1024

ir_node *copy_of(ir_node *x)
{
    return ir_copy(
        x->graph,
        &(ir_node){.op = IR_CAST, .dtype = x->dtype, .shape = x->shape, .operand_count = 1}, &x);
}

static window_parts whole(ir_node *windows)
{
    return (window_parts){windows->shape, ir_identity_map(windows->shape.rank), NULL, windows};
}

static window_parts take_apart(ir_node *windows)
{
    if (windows->op != IR_VIEW)
        return whole(windows);
    window_parts parts = {windows->shape, *windows->view, NULL, windows->operands[0]};
    if (parts.source->op == IR_PAD && parts.source->operands[1]->origin == IR_FROM_CONSTANTS) {
        parts.pad = parts.source;
        parts.source = parts.pad->operands[0];
    }
    return parts;
}

/* Whether steps along that axis of the windows are steps to the next element in memory. */
static bool is_adjacent(const window_parts *parts, int axis)
{
    const shape *stored = parts->pad ? &parts->pad->shape : &parts->source->shape;
    return sym_is(parts->view.steps[axis], 1) &&
           parts->view.axes[axis] >= shape_previous_axis(stored, stored->rank);
}

static bool pads_axis(const ir_node *pad, int axis)
{
    return !sym_same(pad->shape.sizes[axis], pad->operands[0]->shape.sizes[axis]);
}

window_parts windows_in_memory(ir_node *windows)
{
    window_parts parts = take_apart(windows);
    int last = parts.sizes.rank - 1;
    if (sym_is(parts.sizes.sizes[last], 1))
        return parts;
    if (!is_adjacent(&parts, last))
        return whole(windows);
    if (parts.pad && pads_axis(parts.pad, parts.view.axes[last]))
        return (window_parts){parts.sizes, parts.view, NULL, parts.pad};
    return parts;
}

shape taps_of(const ir_node *node)
{
    const shape *sizes = &node->operands[node->op == IR_REDUCE ? 0 : 1]->shape;
    if (node->op == IR_CONVOLUTION)
        return shape_of(sizes->rank - 3, sizes->sizes + 1);
    int first = __builtin_ctz(node->axes);
    return shape_of(sizes->rank - 1 - first, sizes->sizes + first);
}

/* Whether a reduced axis and a kept one step along the same axis of the source. */
static bool slides(const ir_node *reduction, int first_tap)
{
    const int *axes = reduction->operands[0]->view->axes;
    for (int tap = first_tap; tap < reduction->shape.rank - 1; tap++)
        for (int row = 0; row < first_tap; row++)
            if (axes[tap] >= 0 && axes[tap] == axes[row])
                return true;
    return false;
}

bool pools_channels(const ir_node *node)
{
    if (node->op != IR_REDUCE || node->operands[0]->op != IR_VIEW || node->dtype == DG_BOOL)
        return false;
    ir_node *windows = node->operands[0];
    int last = node->shape.rank - 1;
    int first_tap = __builtin_ctz(node->axes);
    if (node->axes != (1U << last) - (1U << first_tap) || !slides(node, first_tap))
        return false;
    shape taps = taps_of(node);
    sym channels = node->shape.sizes[last];
    const ir_node *source = windows_in_memory(windows).source;
    return shape_is_fixed(&taps) && shape_numel(&taps).value <= MOST_POOLED_TAPS &&
           sym_is_const(channels) && channels.value > 1 && source != windows &&
           !shape_is_empty(&windows->shape) && !shape_is_empty(&source->shape);
}

/* The same windows, of a source whose channels have been made its last axis. */
static ir_node *with_channels_last(const window_parts *parts)
{
    int channels = parts->view.axes[parts->sizes.rank - 1];
    int last = parts->source->shape.rank - 1;
    ir_node *moved = ir_move_axis(parts->source, channels, last);
    moved = parts->pad ? pad_with_axis_last(parts->pad, channels, moved, parts->pad->operands[1])
                       : copy_of(moved);
    return ir_view(ir_move_axis(moved, last, channels), &parts->sizes, &parts->view);
}

ir_node *convolution_direct(ir_node *windows, ir_node *filters, dg_dtype dtype)
{
    window_parts parts = take_apart(windows);
    int last = parts.sizes.rank - 1;
    int tap_axes = filters->shape.rank - 3;
    const sym *bank = filters->shape.sizes;
    int64_t channels = bank[0].value * bank[1 + tap_axes].value;
    bool has_runs = channels > 1 && is_adjacent(&parts, last);
    if (!has_runs && tap_axes > 0 && sym_is(bank[0], 1) && is_adjacent(&parts, last - 1) &&
        bank[tap_axes].value >= int_min(channels, FEW_CHANNELS))
        return ir_convolution(ir_move_axis(windows, last, last - tap_axes),
                              ir_move_axis(filters, 1 + tap_axes, 1), dtype);
    if (!has_runs && channels > 1 && parts.view.axes[last] >= 0)
        windows = with_channels_last(&parts);
    return ir_convolution(windows, filters, dtype);
}

bool convolution_can_be_direct(ir_node *windows, const ir_node *filters)
{
    return shape_is_fixed(&filters->shape) && !shape_is_empty(&filters->shape) &&
           !shape_is_empty(&windows->shape) && !shape_is_empty(&take_apart(windows).source->shape);
}

bool convolution_gains_from_direct(ir_node *windows, const ir_node *filters, bool feeds_another)
{
    const shape *bank = &filters->shape;
    int64_t groups = bank->sizes[0].value;
    int64_t inputs = bank->sizes[bank->rank - 2].value;
    if (groups * int_max(inputs, bank->sizes[bank->rank - 1].value) <= FEW_CHANNELS / 2)
        return false;
    int64_t taps = shape_span(bank, 1, bank->rank - 2).value;
    sym places = shape_span(&windows->shape, 1, windows->shape.rank - (bank->rank - 2));
    if (filters->origin != IR_FROM_CONSTANTS &&
        sym_range_of(places).max < int_max(taps, FEWEST_PLACES))
        return false;
    window_parts parts = take_apart(windows);
    bool is_light = taps == 1 || (groups > 1 && inputs == 1);
    return !is_light || feeds_another || is_adjacent(&parts, parts.sizes.rank - 1);
}

/* The filters times [batch, groups, a group's inputs and taps, places]. */
ir_node *convolution_as_matmul(ir_node *windows, ir_node *filters)
{
    int tap_axes = filters->shape.rank - 3;
    int row_axes = windows->shape.rank - 1 - tap_axes;
    ir_node *patches = windows;
    for (int axis = row_axes; axis < windows->shape.rank; axis++)
        patches =
            ir_move_axis(patches, axis, axis == windows->shape.rank - 1 ? 1 : 1 + axis - row_axes);
    filters = ir_move_axis(ir_move_axis(filters, 1 + tap_axes, 1), 2 + tap_axes, 1);

    sym batch = windows->shape.sizes[0];
    sym groups = filters->shape.sizes[0];
    sym outputs = filters->shape.sizes[1];
    sym depth = shape_span(&filters->shape, 2, filters->shape.rank);
    sym places = shape_span(&windows->shape, 1, row_axes);
    ir_node *left = ir_reshape(filters, &(shape){3, {groups, outputs, depth}});
    ir_node *product = ir_matmul(ir_broadcast(left, &(shape){4, {batch, groups, outputs, depth}}),
                                 ir_reshape(patches, &(shape){4, {batch, groups, depth, places}}));
    shape sizes = {2, {batch, sym_mul(groups, outputs)}};
    for (int axis = 1; axis < row_axes; axis++)
        shape_append(&sizes, windows->shape.sizes[axis]);
    return ir_move_axis(ir_reshape(product, &sizes), 1, row_axes);
}
