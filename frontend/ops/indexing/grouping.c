/* Ops that group equal elements and count them. */
#include "frontend/ops/indexing/grouping.h"

#include "frontend/ops/common/assertions.h"
#include "frontend/ops/family.h"

#define MAX_SORT_KEYS 256

/* The order of a matrix's rows, by stable sorts from the last column to the first. */
static dg_tensor *row_order(dg_tensor *rows)
{
    int64_t keys =
        sym_specialize(size_of(rows, 1), "Unique sorts once for each element of a slice");
    if (keys > MAX_SORT_KEYS)
        raise_error(DG_ERROR_UNSUPPORTED,
                    "sorting slices of more than %d elements is not supported", MAX_SORT_KEYS);
    dg_tensor *order = dg_arange(0, size_of(rows, 0), 1);
    while (keys-- > 0) {
        dg_tensor *column = dg_index_select(dg_select(rows, 1, keys), 0, order);
        order = dg_index_select(order, 0, dg_sort(column, 0, false).indices);
    }
    return order;
}

slice_runs find_runs(dg_tensor *x, int axis, bool sorts)
{
    dg_tensor *positions = dg_arange(0, size_of(x, axis), 1);
    dg_tensor *rows = dg_flatten(dg_unsqueeze(move_axis(x, axis, 0), -1), 1, -1);
    dg_tensor *order = sorts ? row_order(rows) : positions;
    dg_tensor *sorted = dg_index_select(rows, 0, order);
    dg_tensor *differs =
        dg_any(dg_ne(sorted, shifted(sorted, 0, 1, dg_integer(0))), DG_AXES(1), false);
    return (slice_runs){order, dg_logical_or(differs, dg_eq(positions, dg_integer(0)))};
}

static void check_unique(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    dg_shape slice = without_axis(sizes, wrap_axis_arg(call, 1, sizes->rank));
    SYM_REQUIRE(sym_gt(shape_numel(&slice), sym_const(0)), "the slices of %s must not be empty",
                shape_text(sizes));
    call->result_count = 3;
}

static void compose_unique(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = dg_detach(call->args[0].tensor);
    int axis = op_int(call, 1);
    slice_runs runs = find_runs(x, axis, op_int(call, 2));
    dg_tensor *starts = dg_select(dg_nonzero(runs.is_new), 1, 0);
    dg_tensor *groups = dg_sub(dg_cumsum(runs.is_new, 0), dg_integer(1));
    results[0] = dg_index_select(x, axis, dg_index_select(runs.order, 0, starts));
    results[1] = dg_scatter(groups, 0, runs.order, groups);
    results[2] = dg_sub(shifted(starts, 0, -1, dg_integer(size_of(x, axis))), starts);
}

static const op_def unique_op = {
    .name = "dimguard::unique_slices",
    .signature =
        "(Tensor self, int dim, bool sorts) -> (Tensor values, Tensor inverse, Tensor counts)",
    .check = check_unique,
    .compose = compose_unique,
    .samples = "int32[9]% 0 True; int8[1,8]% 1 False",
};

static void check_bincount(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, 0), INTEGERS);
    expect_rank(call, 0, 1);
    if (call->args[1].tensor)
        require_sizes(call->args[1].tensor, sizes_of(call->args[0].tensor), "the weights");
    require_nonnegative_size(call->args[2].integer);
}

static void compose_bincount(const op_call *call, dg_tensor **results)
{
    dg_tensor *bins = converted(call->args[0].tensor, DG_INT64);
    dg_tensor *weights = call->args[1].tensor;
    require_all(dg_ge(bins, dg_integer(0)), "the numbers to count must be at least 0");
    dg_tensor *needed = dg_add(op_amax_or_identity(bins, DG_ALL_AXES, false), dg_integer(1));
    sym length = size_expect_valid(dg_item(dg_maximum(needed, dg_integer(call->args[2].integer))));
    weights = weights ? converted(weights, weights->dtype == DG_FLOAT32 ? DG_FLOAT32 : DG_FLOAT64)
                      : dg_ones(sizes_of(bins), DG_INT64);
    results[0] = dg_scatter_add(dg_zeros(DG_SHAPE(length), weights->dtype), 0, bins, weights);
}

static const op_def bincount_op = {
    .name = "aten::bincount",
    .signature = "(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
    .check = check_bincount,
    .compose = compose_bincount,
    .samples = "int32[9]<4 None 0; int64[2]<3 int8[2] 5",
};

op_family grouping_ops = {&unique_op, &bincount_op, NULL};
