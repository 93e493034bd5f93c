/* Strided transposed convolutions, by polyphase decomposition. Along an axis, the outputs q *
 * stride + p of a phase p use only the taps p, p + stride, and so on. So each phase is a plain
 * convolution with a shorter kernel, and phases with equally many taps become extra output channels
 * of one convolution. */
#include "frontend/ops/layers/sliding.h"

/* Phases with equally many taps. For each axis: the first phase, the number of phases, and the
 * number of taps. */
typedef struct phase_set {
    dg_shape first;
    dg_shape count;
    dg_shape taps;
} phase_set;

bool sliding_supports_polyphase(const sliding *slide)
{
    int rank = slide->kernel.rank;
    bool is_supported = shape_is_fixed(&slide->kernel) && shape_is_fixed(&slide->strides) &&
                        2 * rank + 3 <= DG_MAX_RANK;
    for (int axis = 0; axis < rank; axis++)
        is_supported = is_supported && sym_is(slide->dilations.sizes[axis], 1);
    return is_supported && !sym_is(shape_numel(&slide->strides), 1);
}

static sym max_taps(const sliding *slide, int axis)
{
    return sym_ceil_div(slide->kernel.sizes[axis], slide->strides.sizes[axis]);
}

static void add_view_axis(dg_shape *sizes, ir_view_map *view, sym size, int source_axis, sym step)
{
    shape_append(sizes, size);
    view->axes[sizes->rank - 1] = source_axis;
    view->steps[sizes->rank - 1] = step;
}

/* The set's filters, as [groups, taps..., inputs, phases..., outputs], with the taps reversed. */
static ir_node *filters_of(ir_node *weight, const sliding *slide, const phase_set *set)
{
    const sym *weight_sizes = weight->shape.sizes;
    dg_shape sizes = {0};
    ir_view_map view = {0};
    add_view_axis(&sizes, &view, weight_sizes[0], 0, sym_const(1));
    for (int axis = 0; axis < set->taps.rank; axis++) {
        sym stride = slide->strides.sizes[axis];
        sym taps = set->taps.sizes[axis];
        add_view_axis(&sizes, &view, taps, 3 + axis, sym_neg(stride));
        view.starts[3 + axis] =
            sym_add(set->first.sizes[axis], sym_mul(sym_offset(taps, -1), stride));
    }
    add_view_axis(&sizes, &view, weight_sizes[1], 1, sym_const(1));
    for (int axis = 0; axis < set->taps.rank; axis++)
        add_view_axis(&sizes, &view, set->count.sizes[axis], 3 + axis, sym_const(1));
    add_view_axis(&sizes, &view, weight_sizes[2], 2, sym_const(1));
    return ir_view(weight, &sizes, &view);
}

/* Convolves one set of phases, into [batch, positions..., groups, phases..., outputs]. */
static ir_node *convolve_set(ir_node *x, ir_node *weight, const sliding *slide,
                             const phase_set *set)
{
    int rank = set->taps.rank;
    sliding plain = {set->taps, .strides = slide->dilations, .dilations = slide->dilations};
    for (int axis = 0; axis < rank; axis++) {
        sym overhang = sym_offset(max_taps(slide, axis), -1);
        shape_append(&plain.before, sym_offset(set->taps.sizes[axis], -1));
        shape_append(&plain.after, overhang);
        shape_append(&plain.positions, sym_add(x->shape.sizes[2 + axis], overhang));
    }
    dg_shape sizes = with_inserted_axis(&plain.positions, 0, x->shape.sizes[0]);
    shape_append(&sizes, weight->shape.sizes[0]);
    sizes = shape_join(sizes, set->count);
    shape_append(&sizes, weight->shape.sizes[2]);
    if (sym_is(shape_numel(&set->taps), 0))
        return ir_broadcast(node_like(x, 0), &sizes);

    ir_node *filters = filters_of(weight, slide, set);
    dg_shape joined = shape_part(&filters->shape, 0, rank + 2);
    shape_append(&joined, sym_mul(shape_numel(&set->count), weight->shape.sizes[2]));
    return ir_reshape(node_convolve(x, ir_reshape(filters, &joined), &plain), &sizes);
}

/* Extends the set by one axis and recurses. Along that axis the first phases may have one more tap
 * than the others, and then form a set of their own. */
static ir_node *convolve_sets(ir_node *x, ir_node *weight, const sliding *slide,
                              const phase_set *set)
{
    int axis = set->taps.rank;
    if (axis == slide->kernel.rank)
        return convolve_set(x, weight, slide, set);
    int64_t kernel = slide->kernel.sizes[axis].value;
    int64_t stride = slide->strides.sizes[axis].value;
    int64_t phase_bounds[] = {0, kernel % stride, stride};
    ir_node *parts[2];
    int count = 0;
    for (int i = phase_bounds[1] == 0; i < 2; i++) {
        phase_set longer = *set;
        shape_append(&longer.first, sym_const(phase_bounds[i]));
        shape_append(&longer.count, sym_const(phase_bounds[i + 1] - phase_bounds[i]));
        shape_append(&longer.taps, sym_const(kernel / stride + (i == 0)));
        parts[count++] = convolve_sets(x, weight, slide, &longer);
    }
    return ir_concat(parts, count, slide->kernel.rank + 2 + axis);
}

ir_node *node_polyphase_convolve(ir_node *x, ir_node *weight, const sliding *slide)
{
    int rank = slide->kernel.rank;
    ir_node *y = convolve_sets(x, weight, slide, &(phase_set){0});
    dg_shape whole = {1, {x->shape.sizes[0]}};
    dg_shape before = {0};
    dg_shape after = {0};
    for (int axis = 0; axis < rank; axis++) {
        sym length = sym_mul(y->shape.sizes[1 + 2 * axis], slide->strides.sizes[axis]);
        y = ir_move_axis(y, rank + 2 + axis, 2 + 2 * axis);
        shape_append(&whole, length);
        shape_append(&before, sym_neg(slide->before.sizes[axis]));
        sym end = sym_add(slide->before.sizes[axis], slide->positions.sizes[axis]);
        shape_append(&after, sym_sub(end, length));
    }
    shape_append(&whole, sym_mul(weight->shape.sizes[0], weight->shape.sizes[2]));
    return node_pad(node_channels_first(ir_reshape(y, &whole)), &before, &after, node_like(x, 0));
}
