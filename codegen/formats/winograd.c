#include "codegen/formats/winograd.h"

#include <math.h>

/* A multiple of every target's lanes. With fewer channels the transforms cost what is saved. */
#define CHANNEL_UNIT 16
#define MIN_CHANNELS 16

/* With more channels, 4 by 4 tiles lose too much accuracy, and their filters are too large to read
 * for the small images that wide layers have. */
#define MAX_INPUTS_FOR_TILE_4 64
#define MAX_OUTPUTS_FOR_TILE_4 256

/* The coefficients of the product of (x - point), over all points but one. */
static void multiply_out(const double *points, int count, int left_out, double *coefficients)
{
    coefficients[0] = 1;
    for (int i = 0; i < count; i++)
        for (int power = WINOGRAD_MAX_SIDE - 1; i != left_out && power >= 0; power--)
            coefficients[power] =
                (power ? coefficients[power - 1] : 0) - points[i] * coefficients[power];
    for (int power = 0; power < WINOGRAD_MAX_SIDE; power++)
        if (fabs(coefficients[power]) < 1e-9)
            coefficients[power] = 0;
}

/* The Toom-Cook construction, with infinity as the last point. Points near 1 lose the least
 * accuracy. */
winograd_matrices winograd_matrices_of(int tile)
{
    static const double for_two[] = {0, 1, -1};
    static const double for_four[] = {0, M_SQRT1_2, -M_SQRT1_2, M_SQRT2, -M_SQRT2};
    const double *points = tile == 2 ? for_two : for_four;
    int count = tile + 1;
    winograd_matrices result = {tile, .side = tile + WINOGRAD_TAPS - 1};
    for (int i = 0; i < count; i++) {
        multiply_out(points, count, i, result.inputs[i]);
        double at_own_point = 1;
        for (int other = 0; other < count; other++)
            at_own_point *= other == i ? 1 : points[i] - points[other];
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++)
            result.filters[i][tap] = pow(points[i], tap) / at_own_point;
        for (int output = 0; output < tile; output++)
            result.outputs[output][i] = pow(points[i], output);
    }
    multiply_out(points, count, -1, result.inputs[count]);
    result.filters[count][WINOGRAD_TAPS - 1] = result.outputs[tile - 1][count] = 1;
    return result;
}

/* Whether an axis of the image and its taps both step to the next pixel. */
static bool slides_by_one(const window_parts *parts, int axis)
{
    const ir_view_map *view = &parts->view;
    return view->axes[axis] >= 0 && view->axes[axis] == view->axes[axis + 2] &&
           sym_is(view->steps[axis], 1) && sym_is(view->steps[axis + 2], 1) &&
           sym_is(parts->sizes.sizes[axis + 2], WINOGRAD_TAPS);
}

int winograd_tile_for(const fused_node *product)
{
    const windowed_product *windows = product->windows;
    if (product->op != IR_CONVOLUTION || product->dtype != DG_FLOAT32 || product->shape.rank != 4 ||
        windows->taps.rank != 2 || windows->groups != 1 || windows->inputs % CHANNEL_UNIT != 0 ||
        windows->inputs < MIN_CHANNELS || windows->outputs < MIN_CHANNELS ||
        windows->parts.view.axes[1] == windows->parts.view.axes[2])
        return 0;
    int tile =
        windows->inputs <= MAX_INPUTS_FOR_TILE_4 && windows->outputs <= MAX_OUTPUTS_FOR_TILE_4 ? 4
                                                                                               : 2;
    sym tiles = sym_const(1);
    for (int axis = 1; axis <= 2; axis++) {
        if (!slides_by_one(&windows->parts, axis))
            return 0;
        tiles = sym_mul(tiles, sym_ceil_div(product->shape.sizes[axis], sym_const(tile)));
    }
    return sym_range_of(tiles).max >= MIN_IMAGE_TILES ? tile : 0;
}
