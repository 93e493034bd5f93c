/* PyTorch's `interpolate`, one axis at a time. Coordinates are rounded as in its CPU kernels,
 * because that decides which elements are read. */
#include "frontend/ops/family.h"

#include <math.h>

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
    sym from;
    sym to;
    double scale; /* If it is not positive, the sizes determine the scale. */
    filter kind;
    bool aligns_corners;
    bool has_bytes;
    dg_dtype dtype; /* The dtype of coordinates and weights. */
} resampling;

/* The elements that each result reads, and their weights, as [to, taps]. */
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
        require_size(size);
    else
        SYM_REQUIRE(sym_gt(size, sym_const(0)), "the new size %s must be positive", sym_text(size));
}

static dg_tensor *chosen(sym condition, dg_tensor *yes, dg_tensor *no)
{
    if (sym_is_const(condition))
        return condition.value ? converted(yes, no->dtype) : no;
    return dg_where(size_tensor(condition, DG_BOOL), yes, no);
}

static sym keeps_size(const resampling *along)
{
    return sym_eq(along->from, along->to);
}

/* The distance in the input between consecutive results. */
static dg_tensor *step_in(const resampling *along, dg_dtype dtype)
{
    if (along->aligns_corners) {
        dg_tensor *gaps = size_tensor(sym_max(sym_offset(along->to, -1), sym_const(1)), dtype);
        dg_tensor *step = dg_div(size_tensor(sym_offset(along->from, -1), dtype), gaps);
        return chosen(sym_eq(along->to, sym_const(1)), dg_float(0), step);
    }
    if (along->scale > 0)
        return converted(dg_float(1 / along->scale), dtype);
    return dg_div(size_tensor(along->from, dtype), size_tensor(along->to, dtype));
}

/* (i + shift) * step + offset for each result i, rounded once, as by a fused multiply-add. */
static dg_tensor *positions_of(const resampling *along, dg_tensor *step, double shift,
                               double offset)
{
    dg_tensor *results = plus(converted(dg_arange(0, along->to, 1), DG_FLOAT64), shift);
    return converted(plus(dg_mul(results, step), offset), step->dtype);
}

/* The floor, which PyTorch takes in float32 whatever the dtype. */
static dg_tensor *floor_of(dg_tensor *positions)
{
    return converted(dg_floor(converted(positions, DG_FLOAT32)), DG_INT64);
}

static dg_tensor *inside(const resampling *along, dg_tensor *positions)
{
    return dg_clamp(positions, dg_integer(0), dg_integer(sym_offset(along->from, -1)));
}

/* PyTorch has two kernels, which differ at ties. The direct one always computes in float32, and for
 * plain nearest it ignores the scale if the size stays the same or doubles. */
static dg_tensor *nearest_positions(const resampling *along, sym is_direct)
{
    dg_tensor *step = step_in(along, along->dtype);
    dg_tensor *direct_step = step_in(along, DG_FLOAT32);
    if (along->kind == FILTER_NEAREST_EXACT)
        return chosen(is_direct, floor_of(positions_of(along, direct_step, 0.5, 0)),
                      floor_of(plus(positions_of(along, step, 0.5, -0.5), 0.5)));
    direct_step = chosen(sym_eq(sym_scale(along->from, 2), along->to), dg_float(0.5), direct_step);
    direct_step = chosen(keeps_size(along), dg_float(1), direct_step);
    step = chosen(is_direct, direct_step, step);
    return floor_of(dg_mul(converted(dg_arange(0, along->to, 1), step->dtype), step));
}

dg_tensor *cubic_weights(dg_tensor *distances, double sharpness)
{
    dg_tensor *d = distances;
    dg_tensor *near = plus(dg_mul(dg_mul(plus(times(d, sharpness + 2), -sharpness - 3), d), d), 1);
    dg_tensor *far = times(plus(dg_mul(plus(dg_mul(plus(d, -5), d), 8), d), -4), sharpness);
    return dg_where(dg_le(d, dg_float(1)), near, dg_where(dg_lt(d, dg_float(2)), far, dg_float(0)));
}

/* The two or four elements around each coordinate. */
static taps neighbours(const resampling *along, dg_tensor *step)
{
    double half = along->aligns_corners ? 0 : 0.5;
    bool is_cubic = along->kind == FILTER_CUBIC;
    dg_tensor *positions = dg_unsqueeze(positions_of(along, step, half, -half), 1);
    positions = is_cubic ? positions : dg_relu(positions);
    dg_tensor *below = dg_minimum(floor_of(positions), dg_integer(sym_offset(along->from, -1)));
    dg_tensor *past = dg_clamp(dg_sub(positions, below), dg_float(0), dg_float(1));
    dg_tensor *offsets = dg_arange(-is_cubic, 2 + is_cubic, 1);
    if (is_cubic)
        return (taps){dg_add(below, offsets), cubic_weights(dg_abs(dg_sub(past, offsets)), -0.75),
                      NULL};
    dg_tensor *weights = dg_where(dg_eq(offsets, dg_integer(0)), dg_sub(dg_float(1), past), past);
    /* For floats, on an axis that keeps its size, both taps read the same element. */
    offsets = along->has_bytes ? offsets : chosen(keeps_size(along), dg_integer(0), offsets);
    return (taps){dg_add(below, offsets), weights, NULL};
}

static dg_tensor *sinc(dg_tensor *x)
{
    dg_tensor *angle = times(converted(x, DG_FLOAT64), M_PI);
    return converted(dg_where(is_zero(x), dg_float(1), dg_div(dg_sin(angle), angle)), x->dtype);
}

static dg_tensor *filtered(filter kind, dg_tensor *distances)
{
    if (kind == FILTER_LINEAR)
        return dg_relu(dg_sub(dg_float(1), distances));
    if (kind == FILTER_CUBIC)
        return cubic_weights(distances, -0.5);
    dg_tensor *lobes = dg_mul(sinc(distances), sinc(dg_div(distances, dg_float(3))));
    return only_where(dg_lt(distances, dg_float(3)), lobes);
}

/* An integer upper bound on the step, which is at least 1. */
static sym whole_step(const resampling *along)
{
    if (along->scale > 0 && !along->aligns_corners)
        return sym_const((int64_t)fmin(ceil(1 / along->scale), INT32_MAX));
    sym gaps = sym_max(sym_offset(along->to, -along->aligns_corners), sym_const(1));
    return sym_ceil_div(along->from, gaps);
}

/* The taps of an antialiasing filter, whose support grows with a step above 1. */
static taps antialiased(const resampling *along, dg_tensor *step)
{
    int radius = (int)along->kind - FILTER_LINEAR + 1;
    dg_tensor *width = dg_maximum(step, dg_float(1));
    dg_tensor *reach = chosen(keeps_size(along), dg_float(0.5), times(width, radius));
    dg_tensor *centres = dg_unsqueeze(positions_of(along, step, 0.5, 0), 1);
    dg_tensor *first = dg_relu(plus(converted(dg_sub(centres, reach), DG_FLOAT64), 0.5));
    dg_tensor *end = plus(converted(dg_add(centres, reach), DG_FLOAT64), 0.5);
    end = dg_minimum(converted(end, DG_INT64), dg_integer(along->from));

    sym count = sym_offset(sym_scale(whole_step(along), 2 * radius), 1);
    dg_tensor *positions = dg_add(converted(first, DG_INT64), dg_arange(0, count, 1));
    dg_tensor *is_read = dg_lt(positions, end);
    dg_tensor *distances =
        dg_mul(dg_abs(plus(dg_sub(positions, centres), 0.5)), dg_reciprocal(width));
    dg_tensor *weights = only_where(is_read, filtered(along->kind, distances));
    dg_tensor *total = dg_sum(weights, DG_AXES(1), true);
    return (taps){positions, dg_where(is_zero(total), weights, dg_div(weights, total)), is_read};
}

static dg_tensor *weighted_sum(const resampling *along, dg_tensor *x, int axis, taps read)
{
    int rank = rank_of(x) + 1;
    dg_tensor *terms = converted(op_take(x, axis, inside(along, read.positions)), along->dtype);
    if (read.is_read)
        terms = only_where(aligned_to_axis(read.is_read, axis, rank), terms);
    return dg_sum(dg_mul(terms, aligned_to_axis(read.weights, axis, rank)), DG_AXES(axis + 1),
                  false);
}

/* The mean of the elements that each result overlaps, which is adaptive average pooling. */
static dg_tensor *averaged(const resampling *along, dg_tensor *x, int axis)
{
    sym parts = sym_max(along->to, sym_const(1));
    if (sym_prove(
            sym_and(sym_eq(parts, along->to), sym_eq(sym_mod(along->from, parts), sym_const(0))))) {
        shape split = DG_SHAPE(parts, sym_div(along->from, parts));
        return dg_mean(dg_unflatten(x, axis, split), DG_AXES(axis + 1), false);
    }
    adaptive_windows windows = adaptive_windows_of(along->from, along->to);
    dg_tensor *weights = dg_reciprocal(converted(windows.lengths, along->dtype));
    taps read = {windows.positions, weights, dg_lt(windows.positions, windows.ends)};
    return weighted_sum(along, x, axis, read);
}

/* Adds the weights of taps outside the axis to the tap at the nearest end. */
static dg_tensor *weights_inside(const resampling *along, taps read)
{
    dg_tensor *meets =
        dg_eq(dg_unsqueeze(read.positions, 2), dg_unsqueeze(inside(along, read.positions), 1));
    return dg_sum(only_where(meets, dg_unsqueeze(read.weights, 1)), DG_AXES(2), false);
}

/* Bytes are summed in fixed point, with the most fraction bits at which every weight fits an
 * int16. */
static dg_tensor *weighted_bytes(const resampling *along, dg_tensor *x, int axis, taps read)
{
    dg_tensor *weights = read.is_read ? read.weights : weights_inside(along, read);
    dg_tensor *two = converted(dg_float(2), DG_FLOAT64);
    dg_tensor *units = dg_pow(two, dg_arange(1, MAX_FRACTION_BITS + 1, 1));
    dg_tensor *largest = dg_mul(op_amax_or_identity(weights, DG_ALL_AXES, false), units);
    dg_tensor *fits = dg_lt(plus(largest, 0.5), dg_float(INT16_MAX + 1));
    dg_tensor *unit = dg_pow(two, dg_sum(fits, DG_ALL_AXES, false));
    read.weights = dg_trunc(dg_add(dg_mul(weights, unit), times(dg_sign(weights), 0.5)));
    dg_tensor *sums = dg_div(weighted_sum(along, x, axis, read), unit);
    return dg_clamp(dg_floor(plus(sums, 0.5)), dg_float(0), dg_float(UINT8_MAX));
}

static void compose_resample(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[INPUT].tensor;
    int axis = op_int(call, AXIS);
    resampling along = {size_of(x, axis),
                        call->args[SIZE].integer,
                        call->args[SCALE].real,
                        (filter)op_int(call, FILTER),
                        op_int(call, ALIGNS_CORNERS),
                        x->dtype == DG_UINT8,
                        compute_dtype(float_dtype(x->dtype))};
    if (along.kind < FILTER_LINEAR) {
        sym is_direct = sym_ne(call->args[IS_DIRECT].integer, sym_const(0));
        results[0] = op_take(x, axis, inside(&along, nearest_positions(&along, is_direct)));
        return;
    }
    if (along.kind == FILTER_AREA) {
        results[0] = converted(averaged(&along, x, axis), x->dtype);
        return;
    }
    bool antialiases = op_int(call, ANTIALIASES);
    along.dtype = along.has_bytes ? DG_FLOAT64 : along.dtype;
    dg_tensor *step = step_in(&along, along.dtype);
    /* If the size does not change, only the cubic filter on floats without antialiasing uses the
     * scale. */
    if (along.kind != FILTER_CUBIC || antialiases || along.has_bytes)
        step = chosen(keeps_size(&along), dg_float(1), step);
    taps read = (antialiases ? antialiased : neighbours)(&along, step);
    results[0] = converted((along.has_bytes ? weighted_bytes : weighted_sum)(&along, x, axis, read),
                           x->dtype);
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
