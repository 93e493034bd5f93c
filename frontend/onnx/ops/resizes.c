/* Resize, one axis at a time. */
#include "frontend/onnx/ops/sampling.h"
#include "frontend/onnx/ops/scaled_size.h"

/* ONNX Runtime treats a float32 coordinate this close to a half as a tie. */
#define TIE_MARGIN 1e-6

typedef enum transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NEAREST,
    CROP_AND_RESIZE,
} transform;

/* How one axis is resized. */
typedef struct axis_plan {
    int axis;
    sym from;
    sym to;
    dg_tensor *scale; /* A float32 scalar. */
    bool is_ratio;    /* The scale is exactly to / from. */
    dg_tensor *roi;   /* When cropping, the start and end as fractions of the axis; else NULL. */
} axis_plan;

static bool is_legacy_op(const onnx_call *call)
{
    return is_op(call, "Upsample") || call->node->opset < 11;
}

static transform transform_of(const onnx_call *call)
{
    if (is_legacy_op(call))
        return ASYMMETRIC;
    return (transform)choice_attribute(call, "coordinate_transformation_mode",
                                       "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                       "align_corners asymmetric tf_half_pixel_for_nn "
                                       "tf_crop_and_resize");
}

static interpolation mode_of(const onnx_call *call)
{
    return (interpolation)choice_attribute(call, "mode", "nearest linear cubic");
}

static dg_tensor *as_float(sym size)
{
    return size_tensor(size, DG_FLOAT32);
}

/* `several` if the resized axis has more than one element, else `single`. */
static dg_tensor *unless_single(const axis_plan *plan, dg_tensor *several, dg_tensor *single)
{
    return dg_where(dg_gt(dg_integer(plan->to), dg_integer(1)), several, single);
}

/* The input coordinate of each element of the result. */
static dg_tensor *source_positions(const onnx_call *call, const axis_plan *plan)
{
    dg_tensor *positions = converted(dg_arange(0, plan->to, 1), DG_FLOAT32);
    dg_tensor *centres = dg_div(plus(positions, 0.5), plan->scale);
    dg_tensor *last = as_float(sym_offset(plan->from, -1));
    dg_tensor *gaps = as_float(sym_offset(plan->to, -1));
    switch (transform_of(call)) {
    case HALF_PIXEL:
        return plus(centres, -0.5);
    case HALF_PIXEL_SYMMETRIC: {
        /* Measured from the middle, since a single division keeps an integer coordinate exact. */
        dg_tensor *from_middle = dg_sub(positions, times(gaps, 0.5));
        return dg_add(dg_div(from_middle, plan->scale), times(last, 0.5));
    }
    case PYTORCH_HALF_PIXEL:
        return unless_single(plan, plus(centres, -0.5), dg_float(0));
    case ALIGN_CORNERS:
        return unless_single(plan, dg_div(dg_mul(positions, last), gaps), dg_float(0));
    case ASYMMETRIC:
        return dg_div(positions, plan->scale);
    case HALF_PIXEL_FOR_NEAREST:
        return centres;
    case CROP_AND_RESIZE:
        break;
    }
    dg_tensor *start = dg_select(plan->roi, 0, 0);
    dg_tensor *end = dg_select(plan->roi, 0, 1);
    dg_tensor *offsets = dg_div(dg_mul(dg_mul(positions, dg_sub(end, start)), last), gaps);
    return unless_single(plan, dg_add(dg_mul(start, last), offsets),
                         dg_mul(times(dg_add(start, end), 0.5), last));
}

/* Like source_positions, for a scale that is a ratio of sizes. A single division of integers keeps
 * a tie or an integer coordinate exact, so that rounding picks the right element. */
static dg_tensor *exact_positions(const onnx_call *call, const axis_plan *plan)
{
    dg_tensor *positions = converted(dg_arange(0, plan->to, 1), DG_FLOAT64);
    dg_tensor *from = size_tensor(plan->from, DG_FLOAT64);
    dg_tensor *to = size_tensor(plan->to, DG_FLOAT64);
    dg_tensor *centres = dg_mul(plus(positions, 0.5), from);
    dg_tensor *half_pixel = dg_div(dg_sub(centres, times(to, 0.5)), to);
    switch (transform_of(call)) {
    case PYTORCH_HALF_PIXEL:
        return unless_single(plan, half_pixel, dg_float(0));
    case ALIGN_CORNERS:
        return unless_single(plan, dg_div(dg_mul(positions, plus(from, -1)), plus(to, -1)),
                             dg_float(0));
    case ASYMMETRIC:
        return dg_div(dg_mul(positions, from), to);
    case HALF_PIXEL_FOR_NEAREST:
        return dg_div(centres, to);
    default:
        return half_pixel;
    }
}

static dg_tensor *take_clamped(dg_tensor *x, const axis_plan *plan, dg_tensor *positions)
{
    dg_tensor *last = dg_integer(sym_offset(plan->from, -1));
    return op_take(x, plan->axis, dg_clamp(converted(positions, DG_INT64), dg_integer(0), last));
}

static dg_tensor *rounded(const onnx_call *call, const axis_plan *plan, dg_tensor *positions)
{
    if (is_legacy_op(call))
        return dg_where(dg_lt(plan->scale, dg_float(1)), dg_ceil(positions), dg_floor(positions));
    dg_tensor *below = dg_floor(positions);
    dg_tensor *past_half = plus(dg_sub(positions, below), -0.5);
    double margin = positions->dtype == DG_FLOAT64 ? 0 : TIE_MARGIN;
    switch (
        choice_attribute(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")) {
    case 0:
        return dg_add(below, dg_gt(past_half, dg_float(margin)));
    case 1:
        return dg_add(below, dg_ge(past_half, dg_float(-margin)));
    case 2:
        return below;
    default:
        return dg_ceil(positions);
    }
}

static dg_tensor *filter_weights(const onnx_call *call, interpolation mode, dg_tensor *distances)
{
    if (mode == LINEAR)
        return dg_relu(dg_sub(dg_float(1), distances));
    return cubic_weights(distances, float_attribute(call, "cubic_coeff_a", -0.75));
}

/* Each result is a weighted sum of the elements around its coordinate. */
static dg_tensor *interpolated(const onnx_call *call, interpolation mode, dg_tensor *x,
                               const axis_plan *plan, dg_tensor *positions)
{
    bool antialias = flag_attribute(call, "antialias", false);
    bool excludes = flag_attribute(call, "exclude_outside", false);
    sym radius = sym_const(mode == LINEAR ? 1 : 2);
    dg_tensor *filter_scale = antialias ? dg_minimum(plan->scale, dg_float(1)) : dg_float(1);
    if (antialias)
        radius = scalar_int(converted(dg_ceil(dg_div(as_float(radius), filter_scale)), DG_INT64));
    positions = dg_unsqueeze(positions, 1);
    dg_tensor *taps = dg_add(dg_floor(positions),
                             dg_arange(sym_sub(sym_const(1), radius), sym_offset(radius, 1), 1));
    dg_tensor *weights =
        filter_weights(call, mode, dg_mul(dg_abs(dg_sub(taps, positions)), filter_scale));
    if (excludes)
        weights = dg_mul(
            weights, dg_logical_and(dg_ge(taps, dg_float(0)), dg_lt(taps, as_float(plan->from))));
    if (antialias || excludes)
        weights = dg_div(weights, dg_sum(weights, DG_AXES(1), true));
    dg_tensor *terms =
        dg_mul(take_clamped(x, plan, taps), aligned_to_axis(weights, plan->axis, rank_of(x) + 1));
    return dg_sum(terms, DG_AXES(plan->axis + 1), false);
}

/* `outside` accumulates the mask of the results that a crop places beyond the input. */
static dg_tensor *resize_axis(const onnx_call *call, dg_tensor *x, const axis_plan *plan,
                              dg_tensor **outside)
{
    SYM_REQUIRE(sym_or(sym_gt(plan->from, sym_const(0)), sym_eq(plan->to, sym_const(0))),
                "to be resized to %s, axis %d of %s must not be empty", sym_text(plan->to),
                plan->axis, shape_text(&x->shape));
    interpolation mode = mode_of(call);
    bool is_exact = mode == NEAREST && plan->is_ratio && !plan->roi;
    dg_tensor *positions =
        dg_expand((is_exact ? exact_positions : source_positions)(call, plan), DG_SHAPE(plan->to));
    if (plan->roi) {
        dg_tensor *beyond = dg_logical_or(dg_lt(positions, dg_float(0)),
                                          dg_gt(positions, as_float(sym_offset(plan->from, -1))));
        beyond = aligned_to_axis(beyond, plan->axis, rank_of(x));
        *outside = *outside ? dg_logical_or(*outside, beyond) : beyond;
    }
    if (mode == NEAREST)
        return take_clamped(x, plan, rounded(call, plan, positions));
    return interpolated(call, mode, x, plan, positions);
}

/* As in ONNX Runtime and PyTorch, the scales are ignored only if no size changes. That matters only
 * for scales between 1 and 2. */
static void ignore_scales_if_sizes_stay(axis_plan *plans, int count)
{
    sym all_stay = sym_const(1);
    for (int i = 0; i < count; i++)
        all_stay = sym_and(all_stay, sym_eq(plans[i].to, plans[i].from));
    for (int i = 0; i < count; i++) {
        const double *scale = trace_constant_floats(plans[i].scale, &(int){0});
        if ((!scale || (*scale > 1 && *scale < 2)) && !sym_prove(sym_not(all_stay)))
            plans[i].scale = dg_where(size_tensor(all_stay, DG_BOOL), dg_float(1), plans[i].scale);
    }
}

static void plan_from_scales(dg_tensor *scales, axis_plan *plans, int count)
{
    require_sizes(scales, DG_SHAPE(count), "the scales");
    for (int i = 0; i < count; i++) {
        plans[i].scale = converted(dg_select(scales, 0, i), DG_FLOAT32);
        plans[i].to = scaled_size(plans[i].from, plans[i].scale);
    }
    ignore_scales_if_sizes_stay(plans, count);
}

enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};

static void plan_from_sizes(const onnx_call *call, axis_plan *plans, int count)
{
    require_sizes(input(call, 3), DG_SHAPE(count), "the sizes");
    sym_vec sizes = required_ints(call, NULL, 3);
    int policy =
        choice_attribute(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    dg_tensor *common = NULL;
    for (int i = 0; i < count; i++) {
        plans[i].to = sizes.items[i];
        plans[i].is_ratio = policy == STRETCH;
        SYM_REQUIRE(sym_ge(plans[i].to, sym_min(plans[i].from, sym_const(1))),
                    "the new size %s must be positive", sym_text(plans[i].to));
        plans[i].scale = sym_same(plans[i].to, plans[i].from)
                             ? as_float(sym_const(1))
                             : dg_div(as_float(plans[i].to), as_float(plans[i].from));
        if (policy != STRETCH && common)
            common = policy == NOT_LARGER ? dg_minimum(common, plans[i].scale)
                                          : dg_maximum(common, plans[i].scale);
        else
            common = plans[i].scale;
    }
    for (int i = 0; i < count && policy != STRETCH; i++) {
        plans[i].scale = common;
        dg_tensor *size = dg_floor(plus(dg_mul(as_float(plans[i].from), common), 0.5));
        plans[i].to = scalar_int(converted(size, DG_INT64));
    }
}

/* The node's scales, or NULL if it gives sizes instead. */
static dg_tensor *scales_of(const onnx_call *call)
{
    const onnx_attribute *listed = typed_attribute(call, "scales", ATTRIBUTE_FLOATS);
    if (listed)
        return frozen_list(DG_FLOAT32, listed->floats.count, listed->floats.items);
    return nonempty_input(call, is_legacy_op(call) ? 1 : 2);
}

static bool is_identity(const onnx_call *call, const axis_plan *plan)
{
    int count = 0;
    const double *scale = trace_constant_floats(plan->scale, &count);
    return scale && *scale == 1 && transform_of(call) != CROP_AND_RESIZE;
}

static void resize(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape axes;
    if (!optional_axes(call, "axes", -1, rank_of(x), &axes))
        axes = axes_between(0, rank_of(x));
    dg_tensor *rois = NULL;
    if (transform_of(call) == CROP_AND_RESIZE)
        rois = dg_reshape(converted(input(call, 1), DG_FLOAT32), DG_SHAPE(2, axes.rank));
    axis_plan *plans = ARENA_ARRAY(scratch(), axis_plan, axes.rank);
    for (int i = 0; i < axes.rank; i++) {
        int axis = (int)axes.sizes[i].value;
        plans[i] = (axis_plan){axis, size_of(x, axis), .roi = rois ? dg_select(rois, 1, i) : NULL};
    }
    dg_tensor *scales = scales_of(call);
    if (scales)
        plan_from_scales(scales, plans, axes.rank);
    else
        plan_from_sizes(call, plans, axes.rank);

    /* Integers are interpolated as floats, and rounded once at the end. */
    dg_dtype dtype = x->dtype;
    bool rounds = !dtype_is_float(dtype) && mode_of(call) != NEAREST;
    if (rounds)
        x = converted(x, dg_dtype_size(dtype) == 1 ? DG_FLOAT32 : DG_FLOAT64);
    dg_tensor *outside = NULL;
    for (int i = axes.rank - 1; i >= 0; i--) {
        if (!is_identity(call, &plans[i]))
            x = resize_axis(call, x, &plans[i], &outside);
    }
    if (outside)
        x = dg_masked_fill(x, outside, dg_float(float_attribute(call, "extrapolation_value", 0)));
    call->outputs[0] = rounds ? converted(dg_round(x), dtype) : x;
}

const onnx_op onnx_resizes[] = {
    {"Resize", resize, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .widens = true},
    {"Upsample", resize, 2, "mode scales", .since = 7, .widens = true},
    {0},
};
