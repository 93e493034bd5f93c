/* Order statistics along an axis, such as the median. Each op sorts once. */
#include <math.h>

#include "frontend/ops/common/assertions.h"
#include "frontend/ops/family.h"

/* The leading arguments of all these ops. */
enum {
    SELF,
    DIM,
    KEEPDIM
};

static dg_tensor *input_at_least_1d(const op_call *call)
{
    dg_tensor *x = call->args[SELF].tensor;
    return rank_of(x) ? x : dg_unsqueeze(x, 0);
}

static void check_axis(op_call *call)
{
    dg_shape sizes = at_least_1d(op_sizes(call, SELF));
    int axis = wrap_axis_arg(call, DIM, sizes.rank);
    SYM_REQUIRE(sym_gt(sizes.sizes[axis], sym_const(0)),
                "axis %d of %s must have an element to choose", axis, shape_text(&sizes));
}

static void check_selection(op_call *call)
{
    check_axis(call);
    call->result_count = 2;
}

/* Drops the axis of `y`, which has size 1, unless the call keeps it. */
static dg_tensor *reduced(const op_call *call, dg_tensor *y, int axis)
{
    return op_int(call, KEEPDIM) && op_sizes(call, SELF)->rank ? y : dg_select(y, axis, 0);
}

/* The elements at these ranks, which here means positions in sorted order. The clamp changes no
 * value, but lets the compiler prove that they are in range. */
static dg_tensor *at_ranks(dg_tensor *sorted, int axis, dg_tensor *ranks)
{
    dg_tensor *last = dg_integer(sym_offset(size_of(sorted, axis), -1));
    return dg_gather(sorted, axis, dg_clamp(ranks, dg_integer(0), last));
}

static void select_at_ranks(const op_call *call, dg_selection sorted, dg_tensor *ranks,
                            dg_tensor **results)
{
    int axis = op_int(call, DIM);
    results[0] = reduced(call, at_ranks(sorted.values, axis, ranks), axis);
    results[1] = reduced(call, at_ranks(sorted.indices, axis, ranks), axis);
}

/* How many elements along the axis are not NaN. A sort puts those first. */
static dg_tensor *count_non_nan(dg_tensor *x, int axis)
{
    return dg_sum(dg_eq(x, x), DG_AXES(axis), true);
}

static void compose_kthvalue(const op_call *call, dg_tensor **results)
{
    int axis = op_int(call, DIM);
    dg_tensor *x = input_at_least_1d(call);
    sym k = call->args[3].integer;
    SYM_REQUIRE(sym_and(sym_ge(k, sym_const(1)), sym_le(k, size_of(x, axis))),
                "the rank %s must be from 1 to %s", sym_text(k), sym_text(size_of(x, axis)));
    dg_selection smallest = dg_topk(x, k, axis, false);
    results[0] = reduced(call, dg_narrow(smallest.values, axis, sym_offset(k, -1), 1), axis);
    results[1] = reduced(call, dg_narrow(smallest.indices, axis, sym_offset(k, -1), 1), axis);
}

#define SELECTS(more)                                                                              \
    "(Tensor self, int dim, bool keepdim" more ") -> (Tensor values, Tensor indices)"

static const op_def kthvalue_op = {
    .name = "dimguard::kthvalue",
    .signature = SELECTS(", SymInt k"),
    .check = check_selection,
    .compose = compose_kthvalue,
    .samples = "float32[2,5] -1 True 2; int8[] 0 True 1",
};

/* The sorted position of the lower middle element, or of the first NaN unless NaNs are skipped. */
static dg_tensor *median_rank(dg_tensor *x, int axis, bool skips_nan)
{
    dg_tensor *count = count_non_nan(x, axis);
    dg_tensor *middle = dg_trunc_divide(dg_sub(count, dg_integer(1)), dg_integer(2));
    return skips_nan ? middle : dg_where(dg_lt(count, dg_integer(size_of(x, axis))), count, middle);
}

static void compose_median(const op_call *call, dg_tensor **results)
{
    int axis = op_int(call, DIM);
    dg_tensor *x = input_at_least_1d(call);
    select_at_ranks(call, dg_sort(x, axis, false), median_rank(x, axis, op_int(call, 3)), results);
}

static const op_def median_op = {
    .name = "dimguard::median.dim",
    .signature = SELECTS(", bool skips_nan"),
    .check = check_selection,
    .compose = compose_median,
    .samples = "float32[2,4] 1 False False; float32[9]! 0 True True; float32[9]! 0 False False",
};

/* The median of an empty tensor is NaN, which PyTorch converts to an integer as x86 does. */
static void compose_median_of_all(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = dg_flatten(input_at_least_1d(call), 0, -1);
    dg_tensor *if_empty = dtype_is_float(x->dtype)      ? dg_float(NAN)
                          : dg_dtype_size(x->dtype) < 4 ? dg_integer(0)
                                                        : dg_integer(dtype_min(x->dtype));
    dg_tensor *sorted = op_pad(dg_sort(x, 0, false).values, DG_SHAPE(0), DG_SHAPE(1), if_empty);
    results[0] = dg_select(at_ranks(sorted, 0, median_rank(x, 0, op_int(call, 1))), 0, 0);
}

static const op_def median_of_all_op = {
    .name = "dimguard::median",
    .signature = "(Tensor self, bool skips_nan) -> Tensor",
    .compose = compose_median_of_all,
    .samples = "float32[2,3] False; float32[9]! True",
};

/* The last element of the first longest run in the sorted order. */
static void compose_mode(const op_call *call, dg_tensor **results)
{
    int axis = op_int(call, DIM);
    dg_tensor *x = input_at_least_1d(call);
    dg_selection sorted = dg_sort(x, axis, false);
    dg_tensor *positions = iota_along(size_of(x, axis), axis, rank_of(x));
    dg_tensor *is_new = dg_ne(sorted.values, shifted(sorted.values, axis, 1, dg_bool(false)));
    dg_tensor *starts = op_apply(op_internal_caller, op_find("prims::cummax"),
                                 OP_ARGS(arg_tensor(dg_mul(positions, is_new)), arg_int(axis)));
    select_at_ranks(call, sorted, dg_argmax(dg_sub(positions, starts), axis, true), results);
}

static const op_def mode_op = {
    .name = "dimguard::mode",
    .signature = SELECTS(""),
    .check = check_selection,
    .compose = compose_mode,
    .samples = "float32[2,3] 1 False; int32[7,2]% 0 True",
};

enum {
    Q = KEEPDIM + 1,
    INTERPOLATION,
    SKIPS_NAN
};

typedef enum interpolation {
    LINEAR,
    LOWER,
    HIGHER,
    MIDPOINT,
    NEAREST,
} interpolation;

static void check_quantile(op_call *call)
{
    check_axis(call);
    expect_dtype(call, "a tensor", op_dtype(call, SELF), FLOATS);
    SYM_REQUIRE(sym_gt(shape_numel(op_sizes(call, SELF)), sym_const(0)),
                "a quantile needs elements, and %s has none", shape_text(op_sizes(call, SELF)));
    if (op_sizes(call, Q)->rank > 0)
        expect_rank(call, Q, 1);
    if (op_int(call, INTERPOLATION) < LINEAR || op_int(call, INTERPOLATION) > NEAREST)
        raise_error(DG_ERROR_ARGUMENT, "the interpolation must be 0 for linear, 1 for lower, 2 for "
                                       "higher, 3 for midpoint or 4 for nearest");
}

/* Interpolates along the last axis, starting from the nearer element so that both ends are
 * exact. */
static dg_tensor *interpolated(dg_tensor *sorted, dg_tensor *ranks, interpolation method)
{
    if (method == HIGHER || method == NEAREST)
        ranks = method == HIGHER ? dg_ceil(ranks) : dg_round(ranks);
    dg_tensor *below = at_ranks(sorted, -1, converted(ranks, DG_INT64));
    if (method != LINEAR && method != MIDPOINT)
        return below;
    dg_tensor *above = at_ranks(sorted, -1, converted(dg_ceil(ranks), DG_INT64));
    dg_tensor *weight = method == MIDPOINT ? dg_float(0.5) : dg_sub(ranks, dg_floor(ranks));
    weight = converted(weight, sorted->dtype);
    dg_tensor *gap = dg_sub(above, below);
    return dg_where(dg_lt(weight, dg_float(0.5)), dg_add(below, dg_mul(weight, gap)),
                    dg_add(above, dg_mul(plus(weight, -1), gap)));
}

static void compose_quantile(const op_call *call, dg_tensor **results)
{
    int axis = op_int(call, DIM);
    dg_tensor *x = move_axis(input_at_least_1d(call), axis, -1);
    dg_tensor *q = converted(call->args[Q].tensor, x->dtype);
    require_all(is_between(q, 0, 1), "a quantile must be from 0 to 1");
    dg_tensor *count = count_non_nan(x, -1);
    dg_tensor *ranks = dg_mul(converted(q, DG_FLOAT64), dg_sub(count, dg_integer(1)));
    if (!op_int(call, SKIPS_NAN))
        ranks = dg_where(dg_lt(count, dg_integer(size_of(x, -1))), count, ranks);
    dg_tensor *y = interpolated(dg_sort(x, -1, false).values, ranks,
                                (interpolation)op_int(call, INTERPOLATION));
    y = reduced(call, dg_unsqueeze(move_axis(y, -1, 0), axis + 1), axis + 1);
    results[0] = rank_of(q) ? y : dg_select(y, 0, 0);
}

static const op_def quantile_op = {
    .name = "dimguard::quantile",
    .signature =
        "(Tensor self, int dim, bool keepdim, Tensor q, int interpolation, bool skips_nan) "
        "-> Tensor",
    .check = check_quantile,
    .compose = compose_quantile,
    .samples = "float32[4,2] 0 True 0.3 0 False; float32[9]! 0 False 0.4 4 True",
};

op_family order_statistic_ops = {&kthvalue_op, &median_op,   &median_of_all_op,
                                 &mode_op,     &quantile_op, NULL};
