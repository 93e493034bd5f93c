/* PyTorch's scatter-like ops, composed of the basic scatters and gathers. */
#include "frontend/ops/common/assertions.h"
#include "frontend/ops/family.h"
#include "frontend/ops/indexing/searching.h"

#include <float.h>

/* The first three are the modes of `embedding_bag`, in its order. */
typedef enum reduction {
    SUM,
    MEAN,
    MAXIMUM,
    MINIMUM,
    PRODUCT
} reduction;

typedef struct scatter_spec {
    int axis;
    dg_tensor *index;
    reduction kind;
    bool includes_self;
} scatter_spec;

static dg_tensor *identity_of(reduction kind, dg_dtype dtype)
{
    if (kind == MAXIMUM || kind == MINIMUM)
        return (kind == MAXIMUM ? op_amax_or_identity : op_amin_or_identity)(
            dg_zeros(DG_SHAPE(0), dtype), DG_ALL_AXES, false);
    return dg_bool(kind == PRODUCT);
}

static dg_tensor *scatter_reduce(dg_tensor *x, dg_tensor *updates, scatter_spec spec)
{
    static const ir_op combiners[] = {IR_ADD, IR_ADD, IR_MAX, IR_MIN, IR_MUL};
    dg_tensor *index = op_nonnegative_index(spec.index, size_of(x, spec.axis));
    dg_shape sizes = sizes_of(index);
    if (!spec.includes_self)
        x = dg_scatter(x, spec.axis, index,
                       dg_full(sizes, identity_of(spec.kind, x->dtype), x->dtype));
    x = op_put_along(x, spec.axis, index, updates, combiners[spec.kind]);
    if (spec.kind != MEAN)
        return x;
    dg_tensor *counts = dg_full(sizes_of(x), dg_bool(spec.includes_self), DG_INT64);
    counts = dg_scatter_add(counts, spec.axis, index, dg_ones(sizes, DG_INT64));
    counts = dg_maximum(counts, dg_integer(1));
    if (dtype_is_float(x->dtype))
        return dg_div(x, counts);
    return converted(dg_floor_divide(x, counts), x->dtype);
}

static reduction reduction_at(const op_call *call, int arg, reduction last)
{
    int kind = op_int(call, arg);
    if (kind < SUM || kind > (int)last)
        raise_error(DG_ERROR_ARGUMENT, "%s has no reduction %d", op_short_name(call->op), kind);
    return (reduction)kind;
}

static void compose_scatter_reduce(const op_call *call, dg_tensor **results)
{
    scatter_spec spec = {op_int(call, 1), call->args[2].tensor, reduction_at(call, 4, PRODUCT),
                         op_int(call, 5)};
    results[0] = scatter_reduce(call->args[0].tensor, call->args[3].tensor, spec);
}

/* `reduce` is 0 to 4, for sum, mean, amax, amin and prod. */
static const op_def scatter_reduce_op = {
    .name = "dimguard::scatter_reduce",
    .signature = "(Tensor self, int dim, Tensor index, Tensor src, int reduce, bool include_self) "
                 "-> Tensor",
    .compose = compose_scatter_reduce,
    .samples = "int32[4] 0 int64[6]<4 int32[6] 1 False",
};

enum {
    TABLE,
    INDICES,
    OFFSETS,
    MODE,
    WEIGHTS,
    HAS_LAST_OFFSET,
    PADDING
};

static void check_embedding_bag(op_call *call)
{
    expect_rank(call, INDICES, 1);
    expect_rank(call, OFFSETS, 1);
    if (call->args[WEIGHTS].tensor)
        require_sizes(call->args[WEIGHTS].tensor, sizes_of(call->args[INDICES].tensor),
                      "the weights of the samples");
}

static void compose_embedding_bag(const op_call *call, dg_tensor **results)
{
    dg_tensor *table = call->args[TABLE].tensor;
    dg_tensor *indices = call->args[INDICES].tensor;
    dg_tensor *offsets = converted(call->args[OFFSETS].tensor, DG_INT64);
    sym length = size_of(indices, 0);
    dg_tensor *is_first = dg_eq(dg_arange(0, size_of(offsets, 0), 1), dg_integer(0));
    dg_tensor *max = dg_where(is_first, dg_integer(0), dg_integer(length));
    require_all(dg_eq(dg_clamp(offsets, shifted(offsets, 0, 1, dg_integer(0)), max), offsets),
                "the offsets must start at 0, and ascend to at most the number of indices");
    dg_tensor *rows = widened(dg_embedding(table, indices));
    if (call->args[WEIGHTS].tensor)
        rows = dg_mul(rows, dg_unsqueeze(call->args[WEIGHTS].tensor, 1));

    /* Two extra bags, one at each end, collect the rows that belong to no bag. */
    sym count = sym_offset(size_of(offsets, 0), -op_int(call, HAS_LAST_OFFSET));
    dg_tensor *bags = op_searchsorted(offsets, dg_arange(0, length, 1), true);
    if (call->args[PADDING].tensor) {
        dg_tensor *padding = op_checked_index(call->args[PADDING].tensor, size_of(table, 0));
        bags = dg_where(dg_eq(indices, padding), dg_integer(0), bags);
    }
    bags = dg_clamp(bags, dg_integer(0), dg_integer(sym_offset(count, 1)));
    scatter_spec spec = {0, dg_expand(dg_unsqueeze(bags, 1), sizes_of(rows)),
                         reduction_at(call, MODE, MAXIMUM), false};
    dg_tensor *empty = dg_zeros(DG_SHAPE(sym_offset(count, 2), size_of(table, 1)), rows->dtype);
    results[0] = converted(dg_narrow(scatter_reduce(empty, rows, spec), 0, 1, count), table->dtype);
}

static const op_def embedding_bag_op = {
    .name = "dimguard::embedding_bag",
    .signature =
        "(Tensor weight, Tensor indices, Tensor offsets, int mode, Tensor? sample_weights, "
        "bool include_last_offset, Tensor? padding_idx=None) -> Tensor",
    .check = check_embedding_bag,
    .compose = compose_embedding_bag,
    .samples = "float32[4,3] int64[5]<4 int64[2]<1 1 None False None",
};

static void compose_masked_scatter(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    dg_tensor *mask = dg_where(call->args[1].tensor, dg_ones(sizes_of(x), DG_BOOL), dg_bool(false));
    dg_tensor *counts = dg_reshape(dg_cumsum(dg_flatten(mask, 0, -1), 0), sizes_of(mask));
    dg_tensor *values = dg_flatten(call->args[2].tensor, 0, -1);
    values = op_pad(values, DG_SHAPE(1), DG_SHAPE(0), dg_bool(false));
    results[0] = dg_where(mask, op_take(values, 0, counts), x);
}

static const op_def masked_scatter_op = {
    .name = "aten::masked_scatter",
    .signature = "(Tensor self, Tensor mask, Tensor source) -> Tensor",
    .compose = compose_masked_scatter,
    .samples = "int32[2,3] bool[3] int32[3,3]",
};

/* If min equals max, the data's range is used, widened by 1 on each side if it is a single value.
 * Out-of-range elements are counted in an extra bin, which is dropped. */
static void compose_histc(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = widened(dg_flatten(dg_detach(call->args[0].tensor), 0, -1));
    sym bins = call->args[1].integer;
    SYM_REQUIRE(sym_gt(bins, sym_const(0)), "the number of bins must be positive");
    dg_tensor *min = converted(call->args[2].tensor, x->dtype);
    dg_tensor *max = converted(call->args[3].tensor, x->dtype);
    dg_tensor *uses_data_range =
        dg_logical_and(dg_eq(min, max), size_tensor(size_of(x, 0), DG_BOOL));
    min = dg_where(uses_data_range, op_amin_or_identity(x, DG_ALL_AXES, false), min);
    max = dg_where(uses_data_range, op_amax_or_identity(x, DG_ALL_AXES, false), max);
    dg_tensor *margin = converted(dg_eq(min, max), x->dtype);
    min = dg_sub(min, margin);
    max = dg_add(max, margin);
    dg_tensor *width = dg_sub(max, min);
    require_all(is_between(width, 0, DBL_MAX), "the range must be finite, and must not descend");

    dg_tensor *positions = dg_div(dg_mul(dg_sub(x, min), dg_integer(bins)), width);
    positions =
        dg_clamp(converted(positions, DG_INT64), dg_integer(0), dg_integer(sym_offset(bins, -1)));
    positions = dg_where(dg_logical_and(dg_ge(x, min), dg_le(x, max)), positions, dg_integer(bins));
    dg_tensor *counts = dg_zeros(DG_SHAPE(sym_offset(bins, 1)), DG_INT64);
    counts = dg_scatter_add(counts, 0, positions, dg_ones(sizes_of(x), DG_INT64));
    results[0] = dg_narrow(counts, 0, 0, bins);
}

/* The counts are int64. */
static const op_def histc_op = {
    .name = "dimguard::histc",
    .signature = "(Tensor self, SymInt bins, Tensor min, Tensor max) -> Tensor",
    .compose = compose_histc,
    .samples = "float32[2,5] 4 0 0",
};

op_family composed_scatter_ops = {&scatter_reduce_op, &embedding_bag_op, &masked_scatter_op,
                                  &histc_op, NULL};
