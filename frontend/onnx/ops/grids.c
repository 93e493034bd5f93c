/* Sampling grids, whose coordinates run from -1 to 1 along each axis. */
#include "frontend/onnx/ops/sampling.h"

static bool aligns_corners(const onnx_call *call)
{
    return flag_attribute(call, "align_corners", false);
}

/* Converts coordinates in [-1, 1] to fractional indices along an axis of this size. */
static dg_tensor *in_elements(const onnx_call *call, dg_tensor *coordinates, sym size)
{
    dg_tensor *length = size_tensor(size, coordinates->dtype);
    dg_tensor *shifted_up = plus(coordinates, 1);
    return aligns_corners(call) ? dg_mul(times(shifted_up, 0.5), plus(length, -1))
                                : times(plus(dg_mul(shifted_up, length), -1), 0.5);
}

static void grid_sample(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, DG_MAX_RANK);
    int rank = rank_of(x);
    if (!dtype_is_float(x->dtype))
        refuse(call, "the dtype %s", dg_dtype_name(x->dtype));
    dg_tensor *grid = input_of_rank(call, 1, rank, rank);
    dg_shape points = sizes_between(grid, 1, rank - 1);
    require_sizes(grid, shape_join(shape_join(DG_SHAPE(size_of(x, 0)), points), DG_SHAPE(rank - 2)),
                  "the grid");
    grid = dg_flatten(grid, 1, rank - 2);
    dg_tensor *positions[DG_MAX_RANK];
    for (int axis = 2; axis < rank; axis++)
        positions[axis - 2] =
            in_elements(call, dg_select(grid, 2, rank - 1 - axis), size_of(x, axis));

    /* "bilinear" and "bicubic" are the names in opset 16. */
    static const interpolation modes[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    sampling by = {modes[choice_attribute(call, "mode", "linear nearest cubic bilinear bicubic")],
                   (border)choice_attribute(call, "padding_mode", "zeros border reflection"),
                   aligns_corners(call)};
    dg_tensor *y =
        dg_reshape(sampled(x, positions, by), shape_join(sizes_between(x, 0, 2), points));
    call->outputs[0] = converted(y, x->dtype);
}

static void affine_grid(onnx_call *call)
{
    dg_tensor *transform = input(call, 0);
    require_count(call, 1, 4, 5);
    sym_vec sizes = required_ints(call, NULL, 1);
    int rank = sizes.count - 2;
    require_sizes(transform, DG_SHAPE(sizes.items[0], rank, rank + 1), "the transform");
    /* The grid is [batch, points..., coordinates], and its first coordinate is for the last
     * axis. */
    transform = aligned_to_axis(transform, rank, rank + 3);
    transform = move_axis(transform, rank, 0);
    dg_tensor *grid = dg_select(transform, -1, rank);
    for (int axis = 0; axis < rank; axis++) {
        sym size = sizes.items[axis + 2];
        require_nonnegative_size(size);
        dg_tensor *steps = converted(iota_along(size, axis + 1, rank + 2), transform->dtype);
        sym span = aligns_corners(call) ? sym_max(sym_offset(size, -1), sym_const(1)) : size;
        dg_tensor *doubled = plus(times(steps, 2), aligns_corners(call) ? 0 : 1);
        dg_tensor *positions = plus(dg_div(doubled, dg_integer(span)), -1);
        grid = dg_add(grid, dg_mul(positions, dg_select(transform, -1, rank - 1 - axis)));
    }
    call->outputs[0] = grid;
}

const onnx_op onnx_grids[] = {
    {"GridSample", grid_sample, 2, "align_corners mode padding_mode", .widens = true},
    {"AffineGrid", affine_grid, 2, "align_corners", .widens = true},
    {0},
};
