/* Object detection ops. Both are loops, since the amount of work depends on the boxes. */
#include "frontend/onnx/translate.h"

#include <float.h>
#include <math.h>

#include "frontend/ops/control/region.h"

/* The inputs of each iteration of non-maximum suppression. */
enum {
    IS_CANDIDATE, /* [batch, classes, boxes], as is SCORES. */
    SCORES,
    LOWS, /* Each box's lower corner: [batch, 1, boxes, 2]. HIGHS has the upper one. */
    HIGHS,
    IOU_THRESHOLD
};

static dg_tensor *area_between(dg_tensor *lows, dg_tensor *highs)
{
    dg_tensor *sides = dg_relu(dg_sub(highs, lows));
    return dg_mul(dg_select(sides, 3, 0), dg_select(sides, 3, 1));
}

/* Gathers a corner of the boxes whose indices are in `best`, which is [batch, classes, 1]. */
static dg_tensor *corners_of(dg_tensor *corners, dg_tensor *best)
{
    dg_tensor *all = dg_expand(corners, DG_SHAPE(-1, size_of(best, 1), -1, -1));
    return dg_gather(all, 2, dg_expand(dg_unsqueeze(best, 3), DG_SHAPE(-1, -1, -1, 2)));
}

/* Picks the best candidate of each class, or -1, and rules out those that overlap it. */
static void pick_boxes(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    (void)iteration;
    dg_tensor *is_candidate = inputs[IS_CANDIDATE];
    dg_tensor *best =
        dg_argmax(dg_where(is_candidate, inputs[SCORES], dg_float(-INFINITY)), 2, true);
    dg_tensor *low = corners_of(inputs[LOWS], best);
    dg_tensor *high = corners_of(inputs[HIGHS], best);
    dg_tensor *intersection =
        area_between(dg_maximum(low, inputs[LOWS]), dg_minimum(high, inputs[HIGHS]));
    dg_tensor *area_sum =
        dg_add(area_between(low, high), area_between(inputs[LOWS], inputs[HIGHS]));
    dg_tensor *is_suppressed = dg_logical_or(
        dg_gt(dg_div(intersection, dg_sub(area_sum, intersection)), inputs[IOU_THRESHOLD]),
        dg_eq(iota_along(size_of(is_candidate, 2), 2, 3), best));
    outputs[0] =
        dg_where(dg_any(is_candidate, DG_AXES(2), false), dg_select(best, 2, 0), dg_integer(-1));
    outputs[1] = dg_logical_and(is_candidate, dg_logical_not(is_suppressed));
    outputs[2] = dg_any(outputs[1], DG_ALL_AXES, false);
}

static void non_max_suppression(onnx_call *call)
{
    dg_tensor *scores = input_of_rank(call, 1, 3, 3);
    require_sizes(input(call, 0), DG_SHAPE(size_of(scores, 0), size_of(scores, 2), 4), "the boxes");
    sym wanted = nonempty_input(call, 2) ? positive_part(input_int(call, 2)) : sym_const(0);
    sym max = simplified_min(wanted, size_of(scores, 2));
    if (sym_is(max, 0)) {
        call->outputs[0] = dg_zeros(DG_SHAPE(0, 3), DG_INT64);
        return;
    }
    dg_tensor *first = dg_narrow(dg_unsqueeze(input(call, 0), 1), 3, 0, 2);
    dg_tensor *second = dg_narrow(dg_unsqueeze(input(call, 0), 1), 3, 2, 2);
    bool is_centred = flag_attribute(call, "center_point_box", false);
    dg_tensor *loop_inputs[] = {
        [IS_CANDIDATE] = nonempty_input(call, 4) ? dg_gt(scores, as_scalar(input(call, 4)))
                                                 : dg_ones(sizes_of(scores), DG_BOOL),
        [SCORES] = dg_maximum(scores, dg_float(-FLT_MAX)),
        [LOWS] = is_centred ? dg_sub(first, times(second, 0.5)) : dg_minimum(first, second),
        [HIGHS] = is_centred ? dg_add(first, times(second, 0.5)) : dg_maximum(first, second),
        [IOU_THRESHOLD] = nonempty_input(call, 3) ? as_scalar(input(call, 3))
                                                  : dg_zeros(DG_NO_SIZES, scores->dtype),
    };
    region_body body = {pick_boxes, NULL, {COUNT_OF(loop_inputs) - 1, loop_inputs + 1}, 3};
    dg_tensor *results[2];
    region_loop(max, (dg_tensors){1, loop_inputs}, &body, results);

    dg_tensor *picks = move_axis(results[0], 0, 2);
    dg_tensor *positions = dg_nonzero(dg_ge(picks, dg_integer(0)));
    dg_tensor *flat = dg_integer(0);
    for (int axis = 0; axis < 3; axis++)
        flat =
            dg_add(dg_mul(flat, dg_integer(size_of(picks, axis))), dg_select(positions, 1, axis));
    dg_tensor *boxes = dg_index_select(dg_flatten(picks, 0, 2), 0, flat);
    call->outputs[0] = dg_cat(DG_TENSORS(dg_narrow(positions, 1, 0, 2), dg_unsqueeze(boxes, 1)), 1);
}

/* Along one axis of a box: the elements that each bin reads, [bins, taps], and their weights. */
typedef struct samples {
    sym count; /* Samples per bin. Each takes two taps. */
    dg_tensor *positions;
    dg_tensor *weights;
} samples;

/* A box is x1, y1, x2, y2, so `coordinate` is 0 for x and 1 for y. */
static samples samples_along(const onnx_call *call, dg_tensor *box, int coordinate, sym length)
{
    bool is_centred =
        call->node->opset >= 16 && choice_attribute(call, "coordinate_transformation_mode",
                                                    "half_pixel output_half_pixel") == 0;
    box = plus(times(box, float_attribute(call, "spatial_scale", 1)), is_centred ? -0.5 : 0);
    dg_tensor *start = dg_select(box, 0, coordinate);
    dg_tensor *span = dg_sub(dg_select(box, 0, coordinate + 2), start);
    int64_t bins = positive_attribute_or(call, coordinate ? "output_height" : "output_width", 1);
    dg_tensor *bin = dg_div(is_centred ? span : dg_maximum(span, dg_float(1)), dg_integer(bins));
    sym count = sym_const(int_attribute(call, "sampling_ratio", 0));
    if (count.value <= 0)
        count = positive_part(scalar_int(converted(dg_ceil(bin), DG_INT32)));

    dg_tensor *corners = dg_add(start, dg_mul(iota_along(sym_const(bins), 0, 3), bin));
    dg_tensor *steps = plus(converted(iota_along(count, 1, 3), box->dtype), 0.5);
    dg_tensor *at = dg_add(corners, dg_div(dg_mul(steps, bin), dg_integer(count)));
    dg_tensor *is_near = dg_logical_and(dg_ge(at, dg_float(-1)), dg_le(at, dg_integer(length)));
    dg_tensor *last = dg_integer(sym_offset(length, -1));
    at = dg_clamp(at, dg_float(0), last);
    dg_tensor *taps = dg_add(dg_floor(at), dg_arange(0, 2, 1));
    dg_tensor *weights = dg_sub(dg_float(1), dg_abs(dg_sub(taps, at)));
    return (samples){count,
                     dg_flatten(dg_clamp(converted(taps, DG_INT64), dg_integer(0), last), 1, 2),
                     dg_flatten(dg_where(is_near, weights, dg_float(0)), 1, 2)};
}

/* Combines each row tap with each column tap, into [rows, columns, row taps, column taps]. */
static dg_tensor *outer_combine(binary_op combine, dg_tensor *rows, dg_tensor *columns)
{
    return combine(op_internal_caller, dg_unsqueeze(dg_unsqueeze(rows, 1), 3),
                   dg_unsqueeze(columns, 1));
}

static void pool_box(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    const onnx_call *call = context;
    dg_tensor *image = dg_select(inputs[0], 0, scalar_int(dg_select(inputs[2], 0, iteration)));
    dg_tensor *box = dg_select(inputs[1], 0, iteration);
    samples rows = samples_along(call, box, 1, size_of(image, 1));
    samples columns = samples_along(call, box, 0, size_of(image, 2));
    dg_tensor *positions = outer_combine(
        dg_add_at, dg_mul(rows.positions, dg_integer(size_of(image, 2))), columns.positions);
    dg_tensor *terms = dg_mul(op_take(dg_flatten(image, 1, 2), 1, positions),
                              outer_combine(dg_mul_at, rows.weights, columns.weights));
    sym count = sym_mul(rows.count, columns.count);
    /* The specification's tests take the largest weighted tap, and not the largest sample. */
    if (choice_attribute(call, "mode", "avg max") == 1)
        outputs[0] = dg_where(size_tensor(sym_gt(count, sym_const(0)), DG_BOOL),
                              op_amax_or_identity(terms, DG_AXES(3, 4), false), dg_float(0));
    else
        outputs[0] =
            dg_div(dg_sum(terms, DG_AXES(3, 4), false), dg_integer(sym_max(count, sym_const(1))));
}

static void roi_align(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 4, 4);
    sym count = size_of(input_of_rank(call, 2, 1, 1), 0);
    require_sizes(input(call, 1), DG_SHAPE(count, 4), "the boxes");
    if (sym_is(count, 0))
        call->outputs[0] =
            dg_zeros(DG_SHAPE(0, size_of(x, 1), positive_attribute_or(call, "output_height", 1),
                              positive_attribute_or(call, "output_width", 1)),
                     x->dtype);
    else
        region_loop(count, (dg_tensors){0}, &(region_body){pool_box, call, {3, call->inputs}, 2},
                    call->outputs);
}

const onnx_op onnx_detection[] = {
    {"NonMaxSuppression", non_max_suppression, 5, .attributes = "center_point_box"},
    {"RoiAlign", roi_align, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     .widens = true},
    {0},
};
