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
typedef struct stretch {
    int axis;
    sym from;
    sym to;
    dg_tensor *scale;  /* A float32 scalar. */
    bool is_ratio;     /* The scale is exactly to / from. */
    dg_tensor *region; /* Its start and end as fractions, when cropping. */
} stretch;

static bool is_early_form(const onnx_call *call)
{
    return is_op(call, "Upsample") || call->node->opset < 11;
}

static transform transform_of(const onnx_call *call)
{
    if (is_early_form(call))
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

static dg_tensor *unless_single(const stretch *along, dg_tensor *several, dg_tensor *single)
{
    return dg_where(dg_gt(dg_integer(along->to), dg_integer(1)), several, single);
}

/* The input coordinate of each element of the result. */
static dg_tensor *source_positions(const onnx_call *call, const stretch *along)
{
    dg_tensor *positions = converted(dg_arange(0, along->to, 1), DG_FLOAT32);
    dg_tensor *centres = dg_div(plus(positions, 0.5), along->scale);
    dg_tensor *last = as_float(sym_offset(along->from, -1));
    dg_tensor *gaps = as_float(sym_offset(along->to, -1));
    switch (transform_of(call)) {
    case HALF_PIXEL:
        return plus(centres, -0.5);
    case HALF_PIXEL_SYMMETRIC: {
        /* Measured from the middle, since a single division keeps an integer coordinate exact. */
        dg_tensor *from_middle = dg_sub(positions, times(gaps, 0.5));
        return dg_add(dg_div(from_middle, along->scale), times(last, 0.5));
    }
    case PYTORCH_HALF_PIXEL:
        return unless_single(along, plus(centres, -0.5), dg_float(0));
    case ALIGN_CORNERS:
        return unless_single(along, dg_div(dg_mul(positions, last), gaps), dg_float(0));
    case ASYMMETRIC:
        return dg_div(positions, along->scale);
    case HALF_PIXEL_FOR_NEAREST:
        return centres;
    case CROP_AND_RESIZE:
        break;
    }
    dg_tensor *start = dg_select(along->region, 0, 0);
    dg_tensor *end = dg_select(along->region, 0, 1);
    dg_tensor *offsets = dg_div(dg_mul(dg_mul(positions, dg_sub(end, start)), last), gaps);
    return unless_single(along, dg_add(dg_mul(start, last), offsets),
                         dg_mul(times(dg_add(start, end), 0.5), last));
}

/* Like source_positions, for a scale that is a ratio of sizes. A single division of integers keeps
 * a tie or an integer coordinate exact, so that rounding picks the right element. */
static dg_tensor *exact_positions(const onnx_call *call, const stretch *along)
{
    dg_tensor *positions = converted(dg_arange(0, along->to, 1), DG_FLOAT64);
    dg_tensor *from = size_tensor(along->from, DG_FLOAT64);
    dg_tensor *to = size_tensor(along->to, DG_FLOAT64);
    dg_tensor *centres = dg_mul(plus(positions, 0.5), from);
    dg_tensor *half_pixel = dg_div(dg_sub(centres, times(to, 0.5)), to);
    switch (transform_of(call)) {
    case PYTORCH_HALF_PIXEL:
        return unless_single(along, half_pixel, dg_float(0));
    case ALIGN_CORNERS:
        return unless_single(along, dg_div(dg_mul(positions, plus(from, -1)), plus(to, -1)),
                             dg_float(0));
    case ASYMMETRIC:
        return dg_div(dg_mul(positions, from), to);
    case HALF_PIXEL_FOR_NEAREST:
        return dg_div(centres, to);
    default:
        return half_pixel;
    }
}

static dg_tensor *take_clamped(dg_tensor *x, const stretch *along, dg_tensor *positions)
{
    dg_tensor *last = dg_integer(sym_offset(along->from, -1));
    return op_take(x, along->axis, dg_clamp(converted(positions, DG_INT64), dg_integer(0), last));
}

static dg_tensor *rounded(const onnx_call *call, const stretch *along, dg_tensor *positions)
{
    if (is_early_form(call))
        return dg_where(dg_lt(along->scale, dg_float(1)), dg_ceil(positions), dg_floor(positions));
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

static dg_tensor *filtered(const onnx_call *call, interpolation mode, dg_tensor *distances)
{
    if (mode == LINEAR)
        return dg_relu(dg_sub(dg_float(1), distances));
    return cubic_weights(distances, float_attribute(call, "cubic_coeff_a", -0.75));
}

/* Each result is a weighted sum of the elements around its coordinate. */
static dg_tensor *interpolated(const onnx_call *call, interpolation mode, dg_tensor *x,
                               const stretch *along, dg_tensor *positions)
{
    bool smooths = flag_attribute(call, "antialias", false);
    bool excludes = flag_attribute(call, "exclude_outside", false);
    sym reach = sym_const(mode == LINEAR ? 1 : 2);
    dg_tensor *sharpness = smooths ? dg_minimum(along->scale, dg_float(1)) : dg_float(1);
    if (smooths)
        reach = scalar_int(converted(dg_ceil(dg_div(as_float(reach), sharpness)), DG_INT64));
    positions = dg_unsqueeze(positions, 1);
    dg_tensor *taps = dg_add(dg_floor(positions),
                             dg_arange(sym_sub(sym_const(1), reach), sym_offset(reach, 1), 1));
    dg_tensor *weights = filtered(call, mode, dg_mul(dg_abs(dg_sub(taps, positions)), sharpness));
    if (excludes)
        weights = dg_mul(
            weights, dg_logical_and(dg_ge(taps, dg_float(0)), dg_lt(taps, as_float(along->from))));
    if (smooths || excludes)
        weights = dg_div(weights, dg_sum(weights, DG_AXES(1), true));
    dg_tensor *terms =
        dg_mul(take_clamped(x, along, taps), aligned_to_axis(weights, along->axis, rank_of(x) + 1));
    return dg_sum(terms, DG_AXES(along->axis + 1), false);
}

/* `outside` accumulates the mask of the results that a crop places beyond the input. */
static dg_tensor *resize_axis(const onnx_call *call, dg_tensor *x, const stretch *along,
                              dg_tensor **outside)
{
    SYM_REQUIRE(sym_or(sym_gt(along->from, sym_const(0)), sym_eq(along->to, sym_const(0))),
                "to be resized to %s, axis %d of %s must not be empty", sym_text(along->to),
                along->axis, shape_text(&x->shape));
    interpolation mode = mode_of(call);
    bool is_exact = mode == NEAREST && along->is_ratio && !along->region;
    dg_tensor *positions = dg_expand((is_exact ? exact_positions : source_positions)(call, along),
                                     DG_SHAPE(along->to));
    if (along->region) {
        dg_tensor *beyond = dg_logical_or(dg_lt(positions, dg_float(0)),
                                          dg_gt(positions, as_float(sym_offset(along->from, -1))));
        beyond = aligned_to_axis(beyond, along->axis, rank_of(x));
        *outside = *outside ? dg_logical_or(*outside, beyond) : beyond;
    }
    if (mode == NEAREST)
        return take_clamped(x, along, rounded(call, along, positions));
    return interpolated(call, mode, x, along, positions);
}

/* As in ONNX Runtime and PyTorch, the scales are ignored only if no size changes. That matters only
 * for scales between 1 and 2. */
static void copy_if_sizes_stay(stretch *all, int count)
{
    sym all_stay = sym_const(1);
    for (int i = 0; i < count; i++)
        all_stay = sym_and(all_stay, sym_eq(all[i].to, all[i].from));
    for (int i = 0; i < count; i++) {
        const double *scale = trace_constant_floats(all[i].scale, &(int){0});
        if ((!scale || (*scale > 1 && *scale < 2)) && !sym_prove(sym_not(all_stay)))
            all[i].scale = dg_where(size_tensor(all_stay, DG_BOOL), dg_float(1), all[i].scale);
    }
}

static void stretch_by_scales(dg_tensor *scales, stretch *all, int count)
{
    require_sizes(scales, DG_SHAPE(count), "the scales");
    for (int i = 0; i < count; i++) {
        all[i].scale = converted(dg_select(scales, 0, i), DG_FLOAT32);
        all[i].to = scaled_size(all[i].from, all[i].scale);
    }
    copy_if_sizes_stay(all, count);
}

enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};

static void stretch_to_sizes(const onnx_call *call, stretch *all, int count)
{
    require_sizes(input(call, 3), DG_SHAPE(count), "the sizes");
    sym_vec sizes = required_ints(call, NULL, 3);
    int policy =
        choice_attribute(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    dg_tensor *common = NULL;
    for (int i = 0; i < count; i++) {
        all[i].to = sizes.items[i];
        all[i].is_ratio = policy == STRETCH;
        SYM_REQUIRE(sym_ge(all[i].to, sym_min(all[i].from, sym_const(1))),
                    "the new size %s must be positive", sym_text(all[i].to));
        all[i].scale = sym_same(all[i].to, all[i].from)
                           ? as_float(sym_const(1))
                           : dg_div(as_float(all[i].to), as_float(all[i].from));
        if (policy != STRETCH && common)
            common = policy == NOT_LARGER ? dg_minimum(common, all[i].scale)
                                          : dg_maximum(common, all[i].scale);
        else
            common = all[i].scale;
    }
    for (int i = 0; i < count && policy != STRETCH; i++) {
        all[i].scale = common;
        dg_tensor *size = dg_floor(plus(dg_mul(as_float(all[i].from), common), 0.5));
        all[i].to = scalar_int(converted(size, DG_INT64));
    }
}

/* The node's scales, or NULL if it gives sizes instead. */
static dg_tensor *scales_of(const onnx_call *call)
{
    const onnx_attribute *listed = typed_attribute(call, "scales", ATTRIBUTE_FLOATS);
    if (listed)
        return frozen_list(DG_FLOAT32, listed->floats.count, listed->floats.items);
    return nonempty_input(call, is_early_form(call) ? 1 : 2);
}

static bool leaves_alone(const onnx_call *call, const stretch *along)
{
    int count = 0;
    const double *scale = trace_constant_floats(along->scale, &count);
    return scale && *scale == 1 && transform_of(call) != CROP_AND_RESIZE;
}

static void resize(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    shape axes;
    if (!given_axes(call, "axes", -1, rank_of(x), &axes))
        axes = axes_between(0, rank_of(x));
    dg_tensor *regions = NULL;
    if (transform_of(call) == CROP_AND_RESIZE)
        regions = dg_reshape(converted(input(call, 1), DG_FLOAT32), DG_SHAPE(2, axes.rank));
    stretch *all = ARENA_ARRAY(scratch(), stretch, axes.rank);
    for (int i = 0; i < axes.rank; i++) {
        int axis = (int)axes.sizes[i].value;
        all[i] =
            (stretch){axis, size_of(x, axis), .region = regions ? dg_select(regions, 1, i) : NULL};
    }
    dg_tensor *scales = scales_of(call);
    if (scales)
        stretch_by_scales(scales, all, axes.rank);
    else
        stretch_to_sizes(call, all, axes.rank);

    /* Integers are interpolated as floats, and rounded once at the end. */
    dg_dtype dtype = x->dtype;
    bool rounds = !dtype_is_float(dtype) && mode_of(call) != NEAREST;
    if (rounds)
        x = converted(x, dg_dtype_size(dtype) == 1 ? DG_FLOAT32 : DG_FLOAT64);
    dg_tensor *outside = NULL;
    for (int i = axes.rank - 1; i >= 0; i--) {
        if (!leaves_alone(call, &all[i]))
            x = resize_axis(call, x, &all[i], &outside);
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
