#include "frontend/ops/layers/sliding.h"

static void require_positive(const dg_shape *values, int count, const char *what)
{
    if (values->rank != count)
        raise_error(DG_ERROR_SHAPE, "the %s %s must have a value for each of %d axes", what,
                    shape_text(values), count);
    for (int axis = 0; axis < count; axis++)
        SYM_REQUIRE(sym_gt(values->sizes[axis], sym_const(0)), "the %s %s must be positive", what,
                    shape_text(values));
}

void sliding_require_valid(const sliding *slide)
{
    int count = slide->kernel.rank;
    require_positive(&slide->kernel, count, "kernel");
    require_positive(&slide->strides, count, "strides");
    require_positive(&slide->dilations, count, "dilations");
    if (slide->before.rank != count || slide->after.rank != count)
        raise_error(DG_ERROR_SHAPE, "the padding %s and %s must have a value for each of %d axes",
                    shape_text(&slide->before), shape_text(&slide->after), count);
}

sym sliding_extent(const sliding *slide, int axis)
{
    sym gaps = sym_offset(slide->kernel.sizes[axis], -1);
    return sym_offset(sym_mul(gaps, slide->dilations.sizes[axis]), 1);
}

sym sliding_slack(const sliding *slide, const dg_shape *input, int axis)
{
    sym size = input->sizes[input->rank - slide->kernel.rank + axis];
    sym padding = sym_add(slide->before.sizes[axis], slide->after.sizes[axis]);
    return sym_sub(sym_add(size, padding), sliding_extent(slide, axis));
}

void sliding_fit_windows(sliding *slide, const dg_shape *input)
{
    slide->positions = (dg_shape){0};
    for (int axis = 0; axis < slide->kernel.rank; axis++) {
        sym slack = sliding_slack(slide, input, axis);
        SYM_REQUIRE(sym_ge(slack, sym_const(0)),
                    "a window of %s must fit axis %d of %s with its padding",
                    sym_text(sliding_extent(slide, axis)), input->rank - slide->kernel.rank + axis,
                    shape_text(input));
        shape_append(&slide->positions,
                     sym_offset(sym_div_positive(slack, slide->strides.sizes[axis]), 1));
    }
}

dg_shape sliding_result(const sliding *slide, const dg_shape *input)
{
    dg_shape front = shape_part(input, 0, input->rank - slide->kernel.rank);
    return shape_join(front, slide->positions);
}

/* The padding after each axis. In a pool's ceil mode the last window can overhang it, so this adds
 * stride - 1 unless that window is proven to fit. */
static dg_shape padding_after(const sliding *slide, const dg_shape *input)
{
    dg_shape after = slide->after;
    for (int axis = 0; axis < after.rank; axis++) {
        sym stride = slide->strides.sizes[axis];
        sym last_start = sym_mul(sym_offset(slide->positions.sizes[axis], -1), stride);
        if (!sym_prove(sym_le(last_start, sliding_slack(slide, input, axis))))
            after.sizes[axis] = sym_add(after.sizes[axis], sym_offset(stride, -1));
    }
    return after;
}

ir_node *node_windows(ir_node *x, const sliding *slide, ir_node *fill)
{
    int rank = x->shape.rank;
    dg_shape sizes = sliding_result(slide, &x->shape);
    sizes = shape_join(sizes, slide->kernel);
    ir_view_map view = ir_identity_map(rank);
    for (int i = 0, axis = rank - slide->kernel.rank; axis < rank; i++, axis++) {
        view.steps[axis] = slide->strides.sizes[i];
        view.axes[rank + i] = axis;
        view.steps[rank + i] = slide->dilations.sizes[i];
    }
    dg_shape after = padding_after(slide, &x->shape);
    return ir_view(node_pad(x, &slide->before, &after, fill), &sizes, &view);
}

ir_node *node_convolve(ir_node *x, ir_node *filters, const sliding *slide)
{
    ir_node *windows = node_windows(x, slide, node_like(x, 0));
    return ir_convolution(ir_move_axis(windows, 1, windows->shape.rank - 1), filters, x->dtype);
}

ir_node *node_channels_first(ir_node *x)
{
    return ir_move_axis(x, x->shape.rank - 1, 1);
}
