/* PyTorch's `interpolate`, one axis at a time. Coordinates are rounded as in its CPU kernels,
 * because that decides which elements are read. */
#include "frontend/ops/family.h"

#include <math.h>

/* The most fraction bits in the fixed-point weights for uint8. */
#define MAX_FRACTION_BITS 22

enum {
    INPUT,
    AXIS,
    SIZE,
    SCALE,
    FILTER,
    ALIGNS_CORNERS,
    ANTIALIASES,
    IS_DIRECT
};

typedef enum filter {
    FILTER_NEAREST,
    FILTER_NEAREST_EXACT,
    FILTER_LINEAR,
    FILTER_CUBIC,
    FILTER_LANCZOS,
    FILTER_AREA,
} filter;

typedef struct resampling {
    sym input_size;
    sym output_size;
    double scale; /* If it is not positive, the sizes determine the scale. */
    filter kind;
    bool aligns_corners;
    bool is_uint8;
    dg_dtype dtype; /* The dtype of coordinates and weights. */
} resampling;

/* The elements that each result reads, and their weights, as [output_size, taps]. */
typedef struct taps {
    dg_tensor *positions; /* Indices, which may lie outside the axis. */
    dg_tensor *weights;
    dg_tensor *is_read; /* NULL if all are read. A weight of 0 would not mask an infinity. */
} taps;

static void check_resample(op_call *call)
{
    int axis = wrap_axis_arg(call, AXIS, op_sizes(call, INPUT)->rank);
    int kind = op_int(call, FILTER);
    bool antialiases = op_int(call, ANTIALIASES);
    bool is_smooth = kind >= FILTER_LINEAR && kind <= FILTER_LANCZOS;
    if (antialiases ? !is_smooth : kind < 0 || kind > FILTER_AREA || kind == FILTER_LANCZOS)
        raise_error(DG_ERROR_ARGUMENT, "there is no filter %d %s antialiasing", kind,
                    antialiases ? "with" : "without");
    if (op_dtype(call, INPUT) != DG_UINT8 || kind == FILTER_AREA)
        expect_dtype(call, "a tensor", op_dtype(call, INPUT), FLOATS);
    sym size = call->args[SIZE].integer;
    SYM_REQUIRE(sym_gt(op_sizes(call, INPUT)->sizes[axis], sym_const(0)),
                "to be resized, axis %d of %s must not be empty", axis,
                shape_text(op_sizes(call, INPUT)));
    if (kind == FILTER_AREA)
        require_nonnegative_size(size);
    else
        SYM_REQUIRE(sym_gt(size, sym_const(0)), "the new size %s must be positive", sym_text(size));
}

static dg_tensor *select_if(sym condition, dg_tensor *yes, dg_tensor *no)
{
    if (sym_is_const(condition))
        return condition.value ? converted(yes, no->dtype) : no;
    return dg_where(size_tensor(condition, DG_BOOL), yes, no);
}

static sym keeps_size(const resampling *resample)
{
    return sym_eq(resample->input_size, resample->output_size);
}

/* The distance in the input between consecutive results. */
static dg_tensor *input_step(const resampling *resample, dg_dtype dtype)
{
    if (resample->aligns_corners) {
        dg_tensor *gaps =
            size_tensor(sym_max(sym_offset(resample->output_size, -1), sym_const(1)), dtype);
        dg_tensor *step = dg_div(size_tensor(sym_offset(resample->input_size, -1), dtype), gaps);
        return select_if(sym_eq(resample->output_size, sym_const(1)), dg_float(0), step);
    }
    if (resample->scale > 0)
        return converted(dg_float(1 / resample->scale), dtype);
    return dg_div(size_tensor(resample->input_size, dtype),
                  size_tensor(resample->output_size, dtype));
}

/* (i + shift) * step + offset for each result i, rounded once, as by a fused multiply-add. */
static dg_tensor *positions_of(const resampling *resample, dg_tensor *step, double shift,
                               double offset)
{
    dg_tensor *results = plus(converted(dg_arange(0, resample->output_size, 1), DG_FLOAT64), shift);
    return converted(plus(dg_mul(results, step), offset), step->dtype);
}

/* The floor, which PyTorch takes in float32 whatever the dtype. */
static dg_tensor *floor_of(dg_tensor *positions)
{
    return converted(dg_floor(converted(positions, DG_FLOAT32)), DG_INT64);
}

static dg_tensor *clamp_to_axis(const resampling *resample, dg_tensor *positions)
{
    return dg_clamp(positions, dg_integer(0), dg_integer(sym_offset(resample->input_size, -1)));
}

/* PyTorch has two kernels, which differ at ties. The direct one always computes in float32, and for
 * plain nearest it ignores the scale if the size stays the same or doubles. */
static dg_tensor *nearest_positions(const resampling *resample, sym is_direct)
{
    dg_tensor *step = input_step(resample, resample->dtype);
    dg_tensor *direct_step = input_step(resample, DG_FLOAT32);
    if (resample->kind == FILTER_NEAREST_EXACT)
        return select_if(is_direct, floor_of(positions_of(resample, direct_step, 0.5, 0)),
                         floor_of(plus(positions_of(resample, step, 0.5, -0.5), 0.5)));
    direct_step = select_if(sym_eq(sym_scale(resample->input_size, 2), resample->output_size),
                            dg_float(0.5), direct_step);
    direct_step = select_if(keeps_size(resample), dg_float(1), direct_step);
    step = select_if(is_direct, direct_step, step);
    return floor_of(dg_mul(converted(dg_arange(0, resample->output_size, 1), step->dtype), step));
}

dg_tensor *cubic_weights(dg_tensor *distances, double sharpness)
{
    dg_tensor *d = distances;
    dg_tensor *near = plus(dg_mul(dg_mul(plus(times(d, sharpness + 2), -sharpness - 3), d), d), 1);
    dg_tensor *far = times(plus(dg_mul(plus(dg_mul(plus(d, -5), d), 8), d), -4), sharpness);
    return dg_where(dg_le(d, dg_float(1)), near, dg_where(dg_lt(d, dg_float(2)), far, dg_float(0)));
}

/* The two or four elements around each coordinate. */
static taps neighbours(const resampling *resample, dg_tensor *step)
{
    double half = resample->aligns_corners ? 0 : 0.5;
    bool is_cubic = resample->kind == FILTER_CUBIC;
    dg_tensor *positions = dg_unsqueeze(positions_of(resample, step, half, -half), 1);
    positions = is_cubic ? positions : dg_relu(positions);
    dg_tensor *below =
        dg_minimum(floor_of(positions), dg_integer(sym_offset(resample->input_size, -1)));
    dg_tensor *fraction = dg_clamp(dg_sub(positions, below), dg_float(0), dg_float(1));
    dg_tensor *offsets = dg_arange(-is_cubic, 2 + is_cubic, 1);
    if (is_cubic)
        return (taps){dg_add(below, offsets),
                      cubic_weights(dg_abs(dg_sub(fraction, offsets)), -0.75), NULL};
    dg_tensor *weights =
        dg_where(dg_eq(offsets, dg_integer(0)), dg_sub(dg_float(1), fraction), fraction);
    /* For floats, on an axis that keeps its size, both taps read the same element. */
    offsets =
        resample->is_uint8 ? offsets : select_if(keeps_size(resample), dg_integer(0), offsets);
    return (taps){dg_add(below, offsets), weights, NULL};
}

static dg_tensor *sinc(dg_tensor *x)
{
    dg_tensor *angle = times(converted(x, DG_FLOAT64), M_PI);
    return converted(dg_where(is_zero(x), dg_float(1), dg_div(dg_sin(angle), angle)), x->dtype);
}

static dg_tensor *filter_weights(filter kind, dg_tensor *distances)
{
    if (kind == FILTER_LINEAR)
        return dg_relu(dg_sub(dg_float(1), distances));
    if (kind == FILTER_CUBIC)
        return cubic_weights(distances, -0.5);
    dg_tensor *lobes = dg_mul(sinc(distances), sinc(dg_div(distances, dg_float(3))));
    return only_where(dg_lt(distances, dg_float(3)), lobes);
}

/* An integer upper bound on the step, which is at least 1. */
static sym max_step(const resampling *resample)
{
    if (resample->scale > 0 && !resample->aligns_corners)
        return sym_const((int64_t)fmin(ceil(1 / resample->scale), INT32_MAX));
    sym gaps = sym_max(sym_offset(resample->output_size, -resample->aligns_corners), sym_const(1));
    return sym_ceil_div(resample->input_size, gaps);
}

/* The taps of an antialiasing filter, whose support grows with a step above 1. */
static taps antialiased(const resampling *resample, dg_tensor *step)
{
    int radius = (int)resample->kind - FILTER_LINEAR + 1;
    dg_tensor *width = dg_maximum(step, dg_float(1));
    dg_tensor *support = select_if(keeps_size(resample), dg_float(0.5), times(width, radius));
    dg_tensor *centres = dg_unsqueeze(positions_of(resample, step, 0.5, 0), 1);
    dg_tensor *first = dg_relu(plus(converted(dg_sub(centres, support), DG_FLOAT64), 0.5));
    dg_tensor *end = plus(converted(dg_add(centres, support), DG_FLOAT64), 0.5);
    end = dg_minimum(converted(end, DG_INT64), dg_integer(resample->input_size));

    sym count = sym_offset(sym_scale(max_step(resample), 2 * radius), 1);
    dg_tensor *positions = dg_add(converted(first, DG_INT64), dg_arange(0, count, 1));
    dg_tensor *is_read = dg_lt(positions, end);
    dg_tensor *distances =
        dg_mul(dg_abs(plus(dg_sub(positions, centres), 0.5)), dg_reciprocal(width));
    dg_tensor *weights = only_where(is_read, filter_weights(resample->kind, distances));
    dg_tensor *total = dg_sum(weights, DG_AXES(1), true);
    return (taps){positions, dg_where(is_zero(total), weights, dg_div(weights, total)), is_read};
}

static dg_tensor *weighted_sum(const resampling *resample, dg_tensor *x, int axis, taps read)
{
    int rank = rank_of(x) + 1;
    dg_tensor *terms =
        converted(op_take(x, axis, clamp_to_axis(resample, read.positions)), resample->dtype);
    if (read.is_read)
        terms = only_where(aligned_to_axis(read.is_read, axis, rank), terms);
    return dg_sum(dg_mul(terms, aligned_to_axis(read.weights, axis, rank)), DG_AXES(axis + 1),
                  false);
}

/* The mean of the elements that each result overlaps, which is adaptive average pooling. */
static dg_tensor *averaged(const resampling *resample, dg_tensor *x, int axis)
{
    sym nonzero_size = sym_max(resample->output_size, sym_const(1));
    if (sym_prove(sym_and(sym_eq(nonzero_size, resample->output_size),
                          sym_eq(sym_mod(resample->input_size, nonzero_size), sym_const(0))))) {
        dg_shape split = DG_SHAPE(nonzero_size, sym_div(resample->input_size, nonzero_size));
        return dg_mean(dg_unflatten(x, axis, split), DG_AXES(axis + 1), false);
    }
    adaptive_windows windows = adaptive_windows_of(resample->input_size, resample->output_size);
    dg_tensor *weights = dg_reciprocal(converted(windows.lengths, resample->dtype));
    taps read = {windows.positions, weights, dg_lt(windows.positions, windows.ends)};
    return weighted_sum(resample, x, axis, read);
}

/* Adds the weights of taps outside the axis to the tap at the nearest end. */
static dg_tensor *fold_edge_weights(const resampling *resample, taps read)
{
    dg_tensor *lands_on = dg_eq(dg_unsqueeze(read.positions, 2),
                                dg_unsqueeze(clamp_to_axis(resample, read.positions), 1));
    return dg_sum(only_where(lands_on, dg_unsqueeze(read.weights, 1)), DG_AXES(2), false);
}

/* Bytes are summed in fixed point, with the most fraction bits at which every weight fits an
 * int16. */
static dg_tensor *weighted_bytes(const resampling *resample, dg_tensor *x, int axis, taps read)
{
    dg_tensor *weights = read.is_read ? read.weights : fold_edge_weights(resample, read);
    dg_tensor *two = converted(dg_float(2), DG_FLOAT64);
    dg_tensor *units = dg_pow(two, dg_arange(1, MAX_FRACTION_BITS + 1, 1));
    dg_tensor *largest = dg_mul(op_amax_or_identity(weights, DG_ALL_AXES, false), units);
    dg_tensor *fits = dg_lt(plus(largest, 0.5), dg_float(INT16_MAX + 1));
    dg_tensor *unit = dg_pow(two, dg_sum(fits, DG_ALL_AXES, false));
    read.weights = dg_trunc(dg_add(dg_mul(weights, unit), times(dg_sign(weights), 0.5)));
    dg_tensor *sums = dg_div(weighted_sum(resample, x, axis, read), unit);
    return dg_clamp(dg_floor(plus(sums, 0.5)), dg_float(0), dg_float(UINT8_MAX));
}

static void compose_resample(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[INPUT].tensor;
    int axis = op_int(call, AXIS);
    resampling resample = {size_of(x, axis),
                           call->args[SIZE].integer,
                           call->args[SCALE].real,
                           (filter)op_int(call, FILTER),
                           op_int(call, ALIGNS_CORNERS),
                           x->dtype == DG_UINT8,
                           compute_dtype(float_dtype(x->dtype))};
    if (resample.kind < FILTER_LINEAR) {
        sym is_direct = sym_ne(call->args[IS_DIRECT].integer, sym_const(0));
        results[0] =
            op_take(x, axis, clamp_to_axis(&resample, nearest_positions(&resample, is_direct)));
        return;
    }
    if (resample.kind == FILTER_AREA) {
        results[0] = converted(averaged(&resample, x, axis), x->dtype);
        return;
    }
    bool antialiases = op_int(call, ANTIALIASES);
    resample.dtype = resample.is_uint8 ? DG_FLOAT64 : resample.dtype;
    dg_tensor *step = input_step(&resample, resample.dtype);
    /* If the size does not change, only the cubic filter on floats without antialiasing uses the
     * scale. */
    if (resample.kind != FILTER_CUBIC || antialiases || resample.is_uint8)
        step = select_if(keeps_size(&resample), dg_float(1), step);
    taps read = (antialiases ? antialiased : neighbours)(&resample, step);
    results[0] = converted(
        (resample.is_uint8 ? weighted_bytes : weighted_sum)(&resample, x, axis, read), x->dtype);
}

/* `filter` is 0 to 5, for nearest, nearest-exact, linear, cubic, Lanczos and area. `is_direct`
 * chooses PyTorch's kernel for the first two. */
static const op_def resample_op = {
    .name = "dimguard::resample",
    .signature = "(Tensor self, int dim, SymInt size, float scale, int filter, bool align_corners, "
                 "bool antialias, SymInt is_direct) -> Tensor",
    .check = check_resample,
    .compose = compose_resample,
    .samples = "float32[2,5] 1 6 1.3 0 False False 0; float32[4,2] 0 7 0.0 2 True False 0;"
               "float64[2,7] 1 3 0.0 3 False True 0; float32[7,2] 0 3 0.0 5 False False 0",
};

op_family resampling_ops = {&resample_op, NULL};
