#include "frontend/ops/arranging/distributions.h"

#include <float.h>

#include "frontend/ops/common/assertions.h"
#include "frontend/ops/family.h"
#include "frontend/ops/indexing/searching.h"
#include "ir/random.h"

/* The first two arguments of the ops that take their result's sizes and dtype. */
enum {
    SIZES,
    DTYPE
};

static void check_floats(op_call *call)
{
    expect_dtype_arg(call, DTYPE);
    expect_dtype(call, "a dtype", (dg_dtype)op_int(call, DTYPE), FLOATS);
}

static dg_tensor *draw(const op_call *call, random_distribution distribution)
{
    const dg_shape *sizes = &call->args[SIZES].list;
    return op_random(distribution, *sizes, (dg_dtype)op_int(call, DTYPE), NULL);
}

dg_tensor *scale_uniform(dg_tensor *uniforms, double low, double high, dg_dtype dtype)
{
    /* Add the offset in two halves, since the width of the range may overflow a float. */
    dg_tensor *half = times(uniforms, (high - low) / 2);
    dg_tensor *y = converted(dg_add(plus(half, low), half), dtype);
    /* Rounding may reach the upper end, which is not in the range. */
    return dg_where(dg_eq(y, dg_float(high)), dg_float(low), y);
}

static void compose_uniform(const op_call *call, dg_tensor **results)
{
    double low = call->args[2].real;
    double high = call->args[3].real;
    if (!(low <= high && high - low <= DBL_MAX))
        raise_error(DG_ERROR_SHAPE, "no number can be drawn from %g up to %g", low, high);
    results[0] =
        scale_uniform(draw(call, RANDOM_UNIFORM), low, high, (dg_dtype)op_int(call, DTYPE));
}

static const op_def uniform_op = {
    .name = "dimguard::uniform",
    .signature = "(SymInt[] size, ScalarType dtype, float low=0.0, float high=1.0) -> Tensor",
    .check = check_floats,
    .compose = compose_uniform,
};

static void compose_normal(const op_call *call, dg_tensor **results)
{
    dg_tensor *deviation = call->args[3].tensor;
    require_all(dg_ge(deviation, dg_float(0)), "a standard deviation must be at least 0");
    dg_tensor *y = dg_add(dg_mul(draw(call, RANDOM_NORMAL), deviation), call->args[2].tensor);
    results[0] = converted(y, (dg_dtype)op_int(call, DTYPE));
}

static const op_def normal_op = {
    .name = "dimguard::normal",
    .signature = "(SymInt[] size, ScalarType dtype, Tensor mean, Tensor std) -> Tensor",
    .check = check_floats,
    .compose = compose_normal,
};

static void require_integers(const op_call *call, sym low, sym high)
{
    expect_dtype_arg(call, DTYPE);
    dg_dtype dtype = (dg_dtype)op_int(call, DTYPE);
    if (!dtype_is_float(dtype) && dg_dtype_size(dtype) < sizeof(int64_t))
        SYM_REQUIRE(sym_and(sym_ge(low, sym_const(dtype_min(dtype))),
                            sym_le(high, sym_const(dtype_max(dtype) + 1))),
                    "the integers from %s up to %s must fit %s", sym_text(low), sym_text(high),
                    dg_dtype_name(dtype));
}

static void check_randint(op_call *call)
{
    for (int axis = 0; axis < call->args[SIZES].list.rank; axis++)
        require_nonnegative_size(call->args[SIZES].list.sizes[axis]);
    sym low = call->args[2].integer;
    sym high = call->args[3].integer;
    SYM_REQUIRE(sym_lt(low, high), "to draw an integer, %s must be below %s", sym_text(low),
                sym_text(high));
    require_integers(call, low, high);
}

static void meta_randint(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){(dg_dtype)op_int(call, DTYPE), call->args[SIZES].list};
}

static void decompose_randint(const op_call *call, ir_node **results)
{
    const dg_shape *sizes = &call->args[SIZES].list;
    ir_node *positions = ir_cast(ir_iota(call->graph, shape_numel(sizes)), DG_UINT64);
    ir_node *bits = ir_binary(IR_RANDOM, ir_random_key(call->graph, NULL), positions);
    ir_node *low = ir_sym(call->graph, call->args[2].integer);
    ir_node *high = ir_sym(call->graph, call->args[3].integer);
    ir_node *width = node_sub(ir_cast(high, DG_UINT64), ir_cast(low, DG_UINT64));
    ir_node *y = node_add(low, ir_cast(ir_binary(IR_REM, bits, width), DG_INT64));
    /* The clamp changes nothing. It states the range, so that indexing by the result is proven. */
    y = ir_binary(IR_MIN, ir_binary(IR_MAX, y, low), node_plus(high, -1));
    results[0] = ir_reshape(ir_cast(y, (dg_dtype)op_int(call, DTYPE)), sizes);
}

static const op_def randint_op = {
    .name = "dimguard::randint",
    .signature = "(SymInt[] size, ScalarType dtype, SymInt low, SymInt high) -> Tensor",
    .check = check_randint,
    .meta = meta_randint,
    .decompose = decompose_randint,
    .is_constant = true,
};

/* Sorts random keys. With 53 bits each, ties are too rare to bias the permutation. */
static void compose_randperm(const op_call *call, dg_tensor **results)
{
    dg_tensor *keys = op_random(RANDOM_UNIFORM, DG_SHAPE(call->args[0].integer), DG_FLOAT64, NULL);
    require_integers(call, sym_const(0), call->args[0].integer);
    results[0] = converted(dg_sort(keys, 0, false).indices, (dg_dtype)op_int(call, DTYPE));
}

static const op_def randperm_op = {
    .name = "dimguard::randperm",
    .signature = "(SymInt n, ScalarType dtype) -> Tensor",
    .compose = compose_randperm,
};

static void compose_bernoulli(const op_call *call, dg_tensor **results)
{
    const dg_tensor *like = call->args[0].tensor;
    dg_tensor *probabilities = call->args[1].tensor;
    require_all(is_between(probabilities, 0, 1), "a probability must be from 0 to 1");
    dg_dtype dtype = probabilities->is_number ? DG_FLOAT64 : float_dtype(probabilities->dtype);
    dg_tensor *uniforms = op_random(RANDOM_UNIFORM, sizes_of(like), dtype, NULL);
    results[0] =
        converted(dg_lt(uniforms, require_broadcastable(probabilities, like)), like->dtype);
}

static const op_def bernoulli_op = {
    .name = "dimguard::bernoulli",
    .signature = "(Tensor self, Tensor p) -> Tensor",
    .compose = compose_bernoulli,
    .reads_sizes_only = 1,
};

static void check_multinomial(op_call *call)
{
    expect_dtype(call, "weights", op_dtype(call, 0), FLOATS);
    expect_rank(call, 0, op_sizes(call, 0)->rank < 2 ? 1 : 2);
    SYM_REQUIRE(sym_gt(call->args[1].integer, sym_const(0)), "at least one sample must be drawn");
    SYM_REQUIRE(sym_gt(size_of(call->args[0].tensor, -1), sym_const(0)),
                "the weights %s must have a class to draw", shape_text(op_sizes(call, 0)));
}

/* Inverse transform sampling: the first class whose cumulative weight exceeds a random fraction of
 * the total. */
static dg_tensor *with_replacement(dg_tensor *weights, sym count)
{
    dg_shape sizes = sizes_of(weights);
    sym last = sym_offset(size_of(weights, -1), -1);
    sizes.sizes[sizes.rank - 1] = count;
    dg_tensor *cumulative = dg_cumsum(weights, -1);
    dg_tensor *thresholds = dg_mul(op_random(RANDOM_UNIFORM, sizes, DG_FLOAT64, NULL),
                                   dg_narrow(cumulative, -1, last, 1));
    return dg_clamp(op_searchsorted(cumulative, thresholds, true), dg_integer(0), dg_integer(last));
}

/* An exponential race: each class draws a waiting time whose rate is its weight, and the earliest
 * classes win. */
static dg_tensor *without_replacement(dg_tensor *weights, sym count)
{
    dg_tensor *uniforms = op_random(RANDOM_UNIFORM, sizes_of(weights), DG_FLOAT64, NULL);
    dg_tensor *inverse_times = dg_div(weights, dg_neg(dg_log(uniforms)));
    return sym_is(count, 1) ? dg_argmax(inverse_times, -1, true)
                            : dg_topk(inverse_times, count, -1, true).indices;
}

static void compose_multinomial(const op_call *call, dg_tensor **results)
{
    dg_tensor *weights = converted(call->args[0].tensor, DG_FLOAT64);
    require_all(is_between(weights, 0, DBL_MAX), "weights must be finite and at least 0");
    require_all(dg_any(weights, DG_AXES(-1), false), "the weights of a row must not all be 0");
    results[0] =
        (op_int(call, 2) ? with_replacement : without_replacement)(weights, call->args[1].integer);
}

static const op_def multinomial_op = {
    .name = "dimguard::multinomial",
    .signature = "(Tensor self, SymInt num_samples, bool replacement=False) -> Tensor",
    .check = check_multinomial,
    .compose = compose_multinomial,
};

op_family distribution_ops = {&uniform_op,   &normal_op,      &randint_op, &randperm_op,
                              &bernoulli_op, &multinomial_op, NULL};
