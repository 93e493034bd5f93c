#include "frontend/onnx/ops/sampling.h"

/* Maps coordinates outside an axis of this length back into it. */
static dg_tensor *mapped_inside(dg_tensor *positions, dg_tensor *length, sampling by)
{
    if (by.outside == BORDER_REFLECTION) {
        double first = by.aligns_corners ? 0 : -0.5;
        dg_tensor *span = dg_maximum(by.aligns_corners ? plus(length, -1) : length, dg_float(1));
        dg_tensor *phase = dg_remainder(plus(positions, -first), times(span, 2));
        positions = plus(dg_sub(span, dg_abs(dg_sub(phase, span))), first);
    }
    return dg_clamp(positions, dg_float(0), plus(length, -1));
}

/* The elements that each point reads, along a new last axis, and their weights. */
typedef struct taps {
    dg_tensor *positions;
    dg_tensor *weights;
} taps;

static taps taps_around(dg_tensor *centres, sym size, sampling by)
{
    bool is_cubic = by.mode == CUBIC;
    dg_tensor *length = size_tensor(size, centres->dtype);
    centres = dg_unsqueeze(centres, -1);
    if (by.outside != BORDER_ZEROS && !is_cubic)
        centres = mapped_inside(centres, length, by);
    if (by.mode == NEAREST)
        centres = dg_round(centres);
    dg_tensor *positions = by.mode == NEAREST
                               ? centres
                               : dg_add(dg_floor(centres), dg_arange(-is_cubic, 2 + is_cubic, 1));
    dg_tensor *distances = dg_abs(dg_sub(positions, centres));
    dg_tensor *weights =
        is_cubic ? cubic_weights(distances, -0.75) : dg_sub(dg_float(1), distances);
    dg_tensor *inside = mapped_inside(positions, length, by);
    if (by.outside == BORDER_ZEROS)
        weights = dg_where(dg_eq(inside, positions), weights, dg_float(0));
    /* As a float, the last index of a long axis may round up past its end. */
    dg_tensor *last = dg_integer(sym_offset(size, -1));
    return (taps){dg_clamp(converted(inside, DG_INT64), dg_integer(0), last), weights};
}

dg_tensor *sampled(dg_tensor *x, dg_tensor *const *positions, sampling by)
{
    /* [batch, points, taps], where the taps are every combination of those of the axes. */
    taps all = taps_around(positions[0], size_of(x, 2), by);
    for (int axis = 3; axis < rank_of(x); axis++) {
        taps axis_taps = taps_around(positions[axis - 2], size_of(x, axis), by);
        dg_tensor *rows = dg_mul(dg_unsqueeze(all.positions, 3), dg_integer(size_of(x, axis)));
        all.positions = dg_flatten(dg_add(rows, dg_unsqueeze(axis_taps.positions, 2)), 2, 3);
        all.weights = dg_flatten(
            dg_mul(dg_unsqueeze(all.weights, 3), dg_unsqueeze(axis_taps.weights, 2)), 2, 3);
    }
    dg_tensor *planes = dg_unsqueeze(dg_flatten(x, 2, -1), 2);
    dg_tensor *values =
        dg_gather(dg_expand(planes, DG_SHAPE(-1, -1, size_of(positions[0], 1), -1)), 3,
                  dg_expand(dg_unsqueeze(all.positions, 1), DG_SHAPE(-1, size_of(x, 1), -1, -1)));
    return dg_sum(dg_mul(values, dg_unsqueeze(all.weights, 1)), DG_AXES(3), false);
}
