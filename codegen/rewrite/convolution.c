/* Brings one convolution's operands into the form that its kernel reads. */
#include "base/error.h"
#include "base/integer.h"
#include "codegen/rewrite/rewrite.h"
#include "codegen/rewrite/windows.h"
#include "ir/axes.h"

/* With fewer channels than this, it is better to read along the image's lines than the channels. */
#define FEW_CHANNELS 8

/* The pixels that an image needs, to pay for packing the filters in every call. */
#define MIN_PIXELS 16

/* From this many taps on, a lone depthwise layer has enough work to pay for moving its channels. */
#define MIN_WIDE_TAPS 25

/* A longer sum is better done as a matmul. */
#define MAX_SHIFTED_TAPS 49

/* The same windows, of a source whose channels have been made its last axis. */
static ir_node *with_channels_last(const window_parts *parts)
{
    int channels = parts->view.axes[parts->sizes.rank - 1];
    int last = parts->source->shape.rank - 1;
    ir_node *moved = ir_move_axis(parts->source, channels, last);
    moved = parts->pad ? pad_with_axis_last(parts->pad, channels, moved, parts->pad->operands[1])
                       : ir_unary(IR_COPY, moved);
    return ir_view(ir_move_axis(moved, last, channels), &parts->sizes, &parts->view);
}

/* Moves a constant filter's widening cast after its views, where the weight formats look for it. */
static ir_node *widened_last(ir_node *filters)
{
    ir_node_vec views = {0};
    ir_node *node = filters;
    for (; node->op == IR_VIEW || node->op == IR_RESHAPE; node = node->operands[0])
        VEC_PUSH(scratch(), &views, node);
    if (node->op != IR_CAST || !dtype_is_half(node->operands[0]->dtype) ||
        filters->origin != IR_FROM_CONSTANTS)
        return filters;
    node = node->operands[0];
    for (int i = views.count - 1; i >= 0; i--) {
        ir_node draft = *views.items[i];
        draft.dtype = node->dtype;
        node = ir_copy(node->graph, &draft, (ir_node *[]){node});
    }
    return ir_cast(node, filters->dtype);
}

ir_node *convolution_direct(ir_node *windows, ir_node *filters, dg_dtype dtype)
{
    window_parts parts = windows_take_apart(windows);
    int last = parts.sizes.rank - 1;
    int tap_axes = filters->shape.rank - 3;
    const sym *bank = filters->shape.sizes;
    int64_t channels = bank[0].value * bank[1 + tap_axes].value;
    bool has_contiguous_channels = channels > 1 && windows_are_adjacent(&parts, last);
    /* If the last axis of taps is contiguous and long enough, it takes the place of the
     * channels. */
    if (!has_contiguous_channels && tap_axes > 0 && sym_is(bank[0], 1) &&
        windows_are_adjacent(&parts, last - 1) &&
        bank[tap_axes].value >= int_min(channels, FEW_CHANNELS))
        return ir_convolution(ir_move_axis(windows, last, last - tap_axes),
                              widened_last(ir_move_axis(filters, 1 + tap_axes, 1)), dtype);
    if (!has_contiguous_channels && channels > 1 && parts.view.axes[last] >= 0)
        windows = with_channels_last(&parts);
    return ir_convolution(windows, widened_last(filters), dtype);
}

bool convolution_can_be_direct(ir_node *windows, const ir_node *filters)
{
    return shape_is_fixed(&filters->shape) && !shape_is_empty(&filters->shape) &&
           !shape_is_empty(&windows->shape) &&
           !shape_is_empty(&windows_take_apart(windows).source->shape);
}

bool convolution_gains_from_direct(ir_node *windows, const ir_node *filters, bool feeds_another)
{
    const dg_shape *bank = &filters->shape;
    int64_t groups = bank->sizes[0].value;
    int64_t inputs = bank->sizes[bank->rank - 2].value;
    if (groups * int_max(inputs, bank->sizes[bank->rank - 1].value) <= FEW_CHANNELS / 2)
        return false;
    int64_t taps = shape_product(bank, 1, bank->rank - 2).value;
    sym positions = shape_product(&windows->shape, 1, windows->shape.rank - (bank->rank - 2));
    if (filters->origin != IR_FROM_CONSTANTS &&
        sym_range_of(positions).max < int_max(taps, MIN_PIXELS))
        return false;
    window_parts parts = windows_take_apart(windows);
    bool has_wide_window = bank->rank > 4 && groups >= FEW_CHANNELS && taps >= MIN_WIDE_TAPS;
    bool is_cheap = taps == 1 || (groups > 1 && inputs == 1 && !has_wide_window);
    return !is_cheap || feeds_another || windows_are_adjacent(&parts, parts.sizes.rank - 1);
}

/* A depthwise layer as a weighted sum of shifted images, which runs along their lines. The patches
 * are [batch, channels, taps..., pixels...]. */
static ir_node *sum_shifted_images(ir_node *patches, ir_node *filters)
{
    int tap_axes = filters->shape.rank - 3;
    ir_view_map mapping = ir_identity_map(patches->shape.rank);
    for (int axis = 0; axis < patches->shape.rank; axis++)
        mapping.axes[axis] = axis <= 1 + tap_axes ? axis - 1 : -1;
    ir_node *terms = ir_binary(IR_MUL, patches, ir_view(filters, &patches->shape, &mapping));
    uint32_t taps = ((1U << tap_axes) - 1) << 2;
    return ir_squeeze(ir_reduce(IR_ADD, terms, taps), taps);
}

static bool is_small_depthwise(const ir_node *filters)
{
    const dg_shape *bank = &filters->shape;
    return bank->rank > 3 && sym_is(shape_product(bank, bank->rank - 2, bank->rank), 1) &&
           sym_range_of(shape_product(bank, 1, bank->rank - 2)).max <= MAX_SHIFTED_TAPS;
}

ir_node *convolution_pad_as_halves(ir_node *windows)
{
    window_parts parts = windows_take_apart(windows);
    if (!parts.pad || parts.source->op != IR_CAST ||
        !dtype_is_half(parts.source->operands[0]->dtype))
        return windows;
    ir_node *fill = parts.pad->operands[1];
    if (fill->op != IR_CONSTANT || element_load_float(fill->dtype, fill->constant.data) != 0)
        return windows;
    ir_node draft = *parts.pad;
    draft.dtype = parts.source->operands[0]->dtype;
    ir_node *padded = ir_copy(windows->graph, &draft,
                              (ir_node *[]){parts.source->operands[0], ir_cast(fill, draft.dtype)});
    return ir_view(ir_cast(padded, windows->dtype), &parts.sizes, &parts.view);
}

/* im2col: the filters times [batch, groups, a group's inputs and taps, pixels]. */
ir_node *convolution_as_matmul(const codegen_target *target, ir_node *windows, ir_node *filters)
{
    int tap_axes = filters->shape.rank - 3;
    int row_axes = windows->shape.rank - 1 - tap_axes;
    ir_node *patches = windows;
    for (int axis = row_axes; axis < windows->shape.rank; axis++)
        patches =
            ir_move_axis(patches, axis, axis == windows->shape.rank - 1 ? 1 : 1 + axis - row_axes);
    if (is_small_depthwise(filters))
        return ir_move_axis(sum_shifted_images(patches, filters), 1, row_axes);
    filters = ir_move_axis(ir_move_axis(filters, 1 + tap_axes, 1), 2 + tap_axes, 1);

    sym batch = windows->shape.sizes[0];
    sym groups = filters->shape.sizes[0];
    sym outputs = filters->shape.sizes[1];
    sym depth = shape_product(&filters->shape, 2, filters->shape.rank);
    sym positions = shape_product(&windows->shape, 1, row_axes);
    ir_node *left = ir_reshape(filters, &(dg_shape){3, {groups, outputs, depth}});
    left = ir_broadcast(left, &(dg_shape){4, {batch, groups, outputs, depth}});
    ir_node *right = ir_reshape(patches, &(dg_shape){4, {batch, groups, depth, positions}});
    ir_node *product = matmul_of_integers(target, left, right);
    if (!product)
        product = expand_node(ir_matmul(left, right));
    dg_shape sizes = {2, {batch, sym_mul(groups, outputs)}};
    for (int axis = 1; axis < row_axes; axis++)
        shape_append(&sizes, windows->shape.sizes[axis]);
    return ir_move_axis(ir_reshape(product, &sizes), 1, row_axes);
}
