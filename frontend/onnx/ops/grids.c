/* Sampling at the places that a grid gives, where -1 and 1 are the ends of each axis. */
#include "frontend/onnx/ops/resizes.h"

typedef enum border {
    BORDER_ZEROS,
    BORDER_EDGE,
    BORDER_REFLECTION
} border;

static bool aligns_corners(const onnx_call *call)
{
    return flag_attribute(call, "align_corners", false);
}

/* Brings places that lie outside an axis of this length back in, as the padding mode says. */
static dg_tensor *brought_in(const onnx_call *call, border mode, dg_tensor *places,
                             dg_tensor *length)
{
    if (mode == BORDER_REFLECTION) {
        double first = aligns_corners(call) ? 0 : -0.5;
        dg_tensor *span = dg_maximum(aligns_corners(call) ? plus(length, -1) : length, dg_float(1));
        dg_tensor *phase = dg_remainder(plus(places, -first), times(span, 2));
        places = plus(dg_sub(span, dg_abs(dg_sub(phase, span))), first);
    }
    return dg_clamp(places, dg_float(0), plus(length, -1));
}

/* The elements of one axis that each point reads, along a new last axis, and their weights. */
typedef struct taps {
    dg_tensor *places;
    dg_tensor *weights;
} taps;

static taps taps_along(const onnx_call *call, dg_tensor *coordinates, sym size)
{
    /* Opset 16 has the last two names. */
    static const interpolation modes[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    interpolation mode =
        modes[choice_attribute(call, "mode", "linear nearest cubic bilinear bicubic")];
    bool is_cubic = mode == CUBIC;
    border outside = (border)choice_attribute(call, "padding_mode", "zeros border reflection");
    dg_tensor *length = size_tensor(size, coordinates->dtype);
    dg_tensor *shifted_up = plus(dg_unsqueeze(coordinates, -1), 1);
    dg_tensor *centres = aligns_corners(call) ? dg_mul(times(shifted_up, 0.5), plus(length, -1))
                                              : times(plus(dg_mul(shifted_up, length), -1), 0.5);
    if (outside != BORDER_ZEROS && !is_cubic)
        centres = brought_in(call, outside, centres, length);

    dg_tensor *places = mode == NEAREST
                            ? dg_round(centres)
                            : dg_add(dg_floor(centres), dg_arange(-is_cubic, 2 + is_cubic, 1));
    dg_tensor *distances =
        mode == NEAREST ? dg_sub(places, places) : dg_abs(dg_sub(places, centres));
    dg_tensor *weights =
        is_cubic ? cubic_weights(distances, -0.75) : dg_sub(dg_float(1), distances);
    dg_tensor *inside = brought_in(call, outside, places, length);
    if (outside == BORDER_ZEROS)
        weights = dg_where(dg_eq(inside, places), weights, dg_float(0));
    return (taps){converted(inside, DG_INT64), weights};
}

static void grid_sample(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, DG_MAX_RANK);
    int rank = rank_of(x);
    if (!dtype_is_float(x->dtype))
        refuse(call, "the dtype %s", dg_dtype_name(x->dtype));
    dg_tensor *grid = input_of_rank(call, 1, rank, rank);
    dg_shape points = sizes_between(grid, 1, rank - 1);
    require_sizes(grid, list_join(list_join(DG_SHAPE(size_of(x, 0)), points), DG_SHAPE(rank - 2)),
                  "the grid");
    grid = dg_flatten(grid, 1, rank - 2);

    /* [batch, points, taps], where the taps are every combination of those of the axes. */
    taps all = taps_along(call, dg_select(grid, 2, rank - 3), size_of(x, 2));
    for (int axis = 3; axis < rank; axis++) {
        taps own = taps_along(call, dg_select(grid, 2, rank - 1 - axis), size_of(x, axis));
        dg_tensor *rows = dg_mul(dg_unsqueeze(all.places, 3), dg_integer(size_of(x, axis)));
        all.places = dg_flatten(dg_add(rows, dg_unsqueeze(own.places, 2)), 2, 3);
        all.weights =
            dg_flatten(dg_mul(dg_unsqueeze(all.weights, 3), dg_unsqueeze(own.weights, 2)), 2, 3);
    }
    dg_tensor *planes = dg_unsqueeze(dg_flatten(x, 2, -1), 2);
    dg_tensor *values =
        dg_gather(dg_expand(planes, DG_SHAPE(-1, -1, size_of(grid, 1), -1)), 3,
                  dg_expand(dg_unsqueeze(all.places, 1), DG_SHAPE(-1, size_of(x, 1), -1, -1)));
    dg_tensor *y = dg_sum(dg_mul(values, dg_unsqueeze(all.weights, 1)), DG_AXES(3), false);
    call->outputs[0] =
        converted(dg_reshape(y, list_join(sizes_between(x, 0, 2), points)), x->dtype);
}

static void affine_grid(onnx_call *call)
{
    dg_tensor *transform = input(call, 0);
    sym_vec sizes = required_ints(call, NULL, 1);
    int rank = sizes.count - 2;
    if (rank != 2 && rank != 3)
        malformed(call, "needs 4 or 5 sizes");
    require_sizes(transform, DG_SHAPE(sizes.items[0], rank, rank + 1), "the transform");
    /* [batch, points..., coordinates], of which the first belongs to the last axis. */
    transform = placed_at(transform, rank, rank + 3);
    transform = move_axis(transform, rank, 0);
    dg_tensor *grid = dg_select(transform, -1, rank);
    for (int axis = 0; axis < rank; axis++) {
        sym size = sizes.items[axis + 2];
        require_size(size);
        dg_tensor *steps = converted(places_along(size, axis + 1, rank + 2), transform->dtype);
        sym span = aligns_corners(call) ? sym_max(sym_offset(size, -1), sym_const(1)) : size;
        dg_tensor *doubled = plus(times(steps, 2), aligns_corners(call) ? 0 : 1);
        dg_tensor *places = plus(dg_div(doubled, dg_integer(span)), -1);
        grid = dg_add(grid, dg_mul(places, dg_select(transform, -1, rank - 1 - axis)));
    }
    call->outputs[0] = grid;
}

const onnx_op onnx_grids[] = {
    {"GridSample", grid_sample, 2, "align_corners mode padding_mode", .widens = true},
    {"AffineGrid", affine_grid, 2, "align_corners", .widens = true},
    {0},
};
