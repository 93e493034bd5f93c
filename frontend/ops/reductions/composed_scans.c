/* Scans that have no primitive. */
#include "frontend/ops/control/region.h"
#include "frontend/ops/family.h"
#include "frontend/ops/reductions/scanning.h"

static void check_scan(op_call *call)
{
    wrap_axis_arg(call, 1, at_least_1d(op_sizes(call, 0)).rank);
}

static void check_running_extreme(op_call *call)
{
    check_scan(call);
    call->result_count = 2;
}

/* A tie goes to the latest element. Once there is a NaN, the latest NaN is chosen. */
static void compose_running_extreme(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    int axis = op_int(call, 1);
    if (rank_of(x) == 0) {
        results[0] = dg_clone(x);
        results[1] = dg_zeros(DG_NO_SIZES, DG_INT64);
        return;
    }
    results[1] = running_extreme_indices(op_find(call->op->traits), x, axis);
    results[0] = dg_gather(x, axis, results[1]);
}

#define RUNNING_EXTREME(op)                                                                        \
    static const op_def op##_op = {                                                                \
        .name = "aten::" #op,                                                                      \
        .signature = "(Tensor self, int dim) -> (Tensor values, Tensor indices)",                  \
        .traits = "prims::" #op,                                                                   \
        .check = check_running_extreme,                                                            \
        .compose = compose_running_extreme,                                                        \
        .samples = "float32[2,5]% 1; float32[9]! 0",                                               \
    };
RUNNING_EXTREME(cummax)
RUNNING_EXTREME(cummin)

static dg_tensor *log_add_exp(dg_tensor *a, dg_tensor *b)
{
    /* Subtracting equal infinities would give NaN. */
    dg_tensor *gap = except_where(dg_eq(a, b), dg_abs(dg_sub(a, b)));
    return dg_add(dg_maximum(a, b), dg_log1p(dg_exp(dg_neg(gap))));
}

/* One pass of the scan. The loop state is the partial results, each over the last `span` elements,
 * and `span` itself, which doubles. */
static void scan_pass(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)iteration;
    int axis = *(const int *)context;
    dg_tensor *y = inputs[0];
    dg_tensor *span = inputs[1];
    sym length = size_of(y, axis);
    dg_tensor *sources = dg_sub(dg_arange(0, length, 1), span);
    dg_tensor *within = dg_clamp(sources, dg_integer(0), dg_integer(sym_offset(length, -1)));
    dg_tensor *has_source = aligned_to_axis(dg_ge(sources, dg_integer(0)), axis, rank_of(y));
    outputs[0] = dg_where(has_source, log_add_exp(y, dg_index_select(y, axis, within)), y);
    outputs[1] = dg_add(span, span);
    outputs[2] = sym_is_const(length) ? NULL : dg_lt(outputs[1], dg_integer(length));
}

/* A Hillis-Steele scan, with log2(length) passes. A cumsum of exponentials would not work, since no
 * single shift keeps every prefix from underflowing. */
static void compose_logcumsumexp(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    expect_dtype(call, "a tensor", x->dtype, FLOATS);
    int axis = op_int(call, 1);
    int64_t longest = rank_of(x) ? sym_range_of(size_of(x, axis)).max : 1;
    int passes = 0;
    for (int64_t rest = longest - 1; rest > 0; rest /= 2)
        passes++;
    dg_tensor *last[2];
    region_loop(sym_const(passes), DG_TENSORS(widened(x), size_tensor(sym_const(1), DG_INT64)),
                &(region_body){scan_pass, &axis, .output_count = 3}, last);
    results[0] = dg_clone(converted(last[0], x->dtype));
}

static const op_def logcumsumexp_op = {
    .name = "aten::logcumsumexp",
    .signature = "(Tensor self, int dim) -> Tensor",
    .check = check_scan,
    .compose = compose_logcumsumexp,
    .samples = "float32[2,3] 1",
};

op_family composed_scan_ops = {&cummax_op, &cummin_op, &logcumsumexp_op, NULL};
