/* Gathers and scatters. */
#include "frontend/onnx/translate.h"

static void gather(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    call->outputs[0] =
        op_take(x, axis_attribute(call, "axis", 0, rank_of(x)), integer_input(call, 1));
}

static void gather_elements(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    call->outputs[0] = op_take_along(x, axis, integer_input(call, 1));
}

/* The mean is over the old element and its updates. For integers it rounds down. */
static dg_tensor *scattered_mean(dg_tensor *x, int axis, dg_tensor *index, dg_tensor *updates)
{
    dg_dtype wide = dtype_is_float(x->dtype) ? DG_FLOAT64 : DG_INT64;
    dg_tensor *counts = op_put_along(dg_ones(sizes_of(x), wide), axis, index,
                                     dg_ones(sizes_of(updates), wide), IR_ADD);
    if (wide == DG_FLOAT64)
        return dg_div(
            op_put_along(converted(x, wide), axis, index, converted(updates, wide), IR_ADD),
            counts);
    /* A sum could overflow, so quotients and remainders are summed separately. */
    wide = x->dtype == DG_UINT64 ? DG_UINT64 : DG_INT64;
    x = converted(x, wide);
    updates = converted(updates, wide);
    counts = converted(counts, wide);
    dg_tensor *update_counts = op_take_along(counts, axis, index);
    dg_tensor *quotients = op_put_along(dg_floor_divide(x, counts), axis, index,
                                        dg_floor_divide(updates, update_counts), IR_ADD);
    dg_tensor *remainders = op_put_along(dg_remainder(x, counts), axis, index,
                                         dg_remainder(updates, update_counts), IR_ADD);
    return dg_add(quotients, dg_floor_divide(remainders, counts));
}

static dg_tensor *scattered(const onnx_call *call, dg_tensor *x, int axis, dg_tensor *index,
                            dg_tensor *updates)
{
    static const ir_op combines[] = {IR_SELECT, IR_ADD, IR_MUL, IR_MAX, IR_MIN};
    int reduction = choice_attribute(call, "reduction", "none add mul max min mean");
    if (reduction == COUNT_OF(combines))
        return converted(scattered_mean(x, axis, index, updates), x->dtype);
    return op_put_along(x, axis, index, updates, combines[reduction]);
}

static void scatter_elements(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    require_sizes(input(call, 2), sizes_of(input(call, 1)), "the updates");
    call->outputs[0] = scattered(call, x, axis, integer_input(call, 1), input(call, 2));
}

static dg_tensor *nd_indices(const onnx_call *call)
{
    integer_input(call, 1);
    return input_of_rank(call, 1, 1, DG_MAX_RANK);
}

/* How many coordinates the last axis of the indices holds. */
static int coordinate_count(const dg_tensor *x, const dg_tensor *indices, int first_axis)
{
    sym count = size_of(indices, -1);
    SYM_REQUIRE(sym_le(count, sym_const(rank_of(x) - first_axis)),
                "the indices %s must have no more coordinates than %s has axes",
                shape_text(&indices->shape), shape_text(&x->shape));
    return (int)sym_specialize(count, "the result's rank depends on it");
}

/* The row that each tuple of coordinates selects, once the batch axes and the indexed axes of `x`
 * are flattened into one. */
static dg_tensor *flat_rows(const dg_tensor *x, dg_tensor *indices, int batch_rank, int count)
{
    int rank = rank_of(indices) - 1;
    dg_tensor *rows = dg_zeros(sizes_between(indices, 0, rank), DG_INT64);
    for (int axis = 0; axis < batch_rank + count; axis++) {
        sym size = size_of(x, axis);
        if (axis < batch_rank)
            SYM_REQUIRE(sym_eq(size, size_of(indices, axis)), "%s and %s must agree along axis %d",
                        shape_text(&x->shape), shape_text(&indices->shape), axis);
        dg_tensor *position =
            axis < batch_rank ? iota_along(size, axis, rank)
                              : op_checked_index(dg_select(indices, -1, axis - batch_rank), size);
        rows =
            axis == 0 ? dg_add(rows, position) : dg_add(dg_mul(rows, dg_integer(size)), position);
    }
    return rows;
}

/* `x` with its first axes flattened into one. */
static dg_tensor *as_rows(dg_tensor *x, int axes)
{
    return axes == 0 ? dg_unsqueeze(x, 0) : dg_flatten(x, 0, axes - 1);
}

static void gather_nd(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *indices = nd_indices(call);
    int batch_rank = axis_attribute(call, "batch_dims", 0, rank_of(indices));
    int count = coordinate_count(x, indices, batch_rank);
    dg_tensor *rows = flat_rows(x, indices, batch_rank, count);
    call->outputs[0] = op_take(as_rows(x, batch_rank + count), 0, rows);
}

static void scatter_nd(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *indices = nd_indices(call);
    int slice_rank = rank_of(input(call, 2)) - (rank_of(indices) - 1);
    SYM_REQUIRE(sym_eq(size_of(indices, -1), sym_const(rank_of(x) - slice_rank)),
                "the indices %s must have a coordinate for each axis that the updates lack",
                shape_text(&indices->shape));
    int count = coordinate_count(x, indices, 0);
    dg_tensor *rows = flat_rows(x, indices, 0, count);
    require_sizes(input(call, 2), shape_join(sizes_of(rows), sizes_between(x, count, rank_of(x))),
                  "the updates");
    dg_tensor *updates = as_rows(input(call, 2), rank_of(rows));
    rows = aligned_to_axis(as_rows(rows, rank_of(rows)), 0, rank_of(updates));
    dg_tensor *result =
        scattered(call, as_rows(x, count), 0, dg_expand(rows, sizes_of(updates)), updates);
    call->outputs[0] = dg_reshape(result, sizes_of(x));
}

static void tensor_scatter(onnx_call *call)
{
    dg_tensor *cache = input_of_rank(call, 0, 2, DG_MAX_RANK);
    int rank = rank_of(cache);
    dg_tensor *update = input_of_rank(call, 1, rank, rank);
    int axis = axis_attribute(call, "axis", -2, rank);
    dg_shape sizes = sizes_of(cache);
    sizes.sizes[axis] = size_of(update, axis);
    require_sizes(update, sizes, "the update");
    dg_tensor *positions = iota_along(size_of(update, axis), axis, rank);
    if (optional_input(call, 2))
        positions = dg_add(positions, aligned_to_axis(input_of_rank(call, 2, 1, 1), 0, rank));
    if (choice_attribute(call, "mode", "linear circular"))
        positions = dg_remainder(positions, dg_integer(size_of(cache, axis)));
    call->outputs[0] = dg_scatter(cache, axis, dg_expand(positions, sizes), update);
}

static void one_hot(onnx_call *call)
{
    dg_tensor *indices = converted(input(call, 0), DG_INT64);
    sym depth = scalar_int(converted(input(call, 1), DG_INT64));
    dg_tensor *values = input(call, 2);
    require_sizes(values, DG_SHAPE(2), "the off and on values");
    SYM_REQUIRE(sym_gt(depth, sym_const(0)), "the depth %s must be positive", sym_text(depth));
    int rank = rank_of(indices) + 1;
    int axis = axis_attribute(call, "axis", -1, rank);
    indices = dg_where(dg_lt(indices, dg_integer(0)), dg_add(indices, dg_integer(depth)), indices);
    dg_tensor *is_on = dg_eq(dg_unsqueeze(indices, axis), iota_along(depth, axis, rank));
    call->outputs[0] = dg_where(is_on, dg_select(values, 0, 1), dg_select(values, 0, 0));
}

static void reverse_sequence(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, DG_MAX_RANK);
    int time_axis = axis_attribute(call, "time_axis", 0, 2);
    int batch_axis = axis_attribute(call, "batch_axis", 1, 2);
    if (time_axis == batch_axis)
        malformed(call, "has one axis for both time and batch");
    require_sizes(input(call, 1), DG_SHAPE(size_of(x, batch_axis)), "the lengths");
    dg_tensor *lengths = aligned_to_axis(input(call, 1), batch_axis, rank_of(x));
    dg_tensor *steps = iota_along(size_of(x, time_axis), time_axis, rank_of(x));
    dg_tensor *backwards = dg_sub(dg_sub(lengths, dg_integer(1)), steps);
    dg_tensor *positions = dg_where(dg_lt(steps, lengths), backwards, steps);
    call->outputs[0] = dg_gather(x, time_axis, dg_expand(positions, sizes_of(x)));
}

const onnx_op onnx_indexing[] = {
    {"Gather", gather, 2, .attributes = "axis"},
    {"GatherElements", gather_elements, 2, .attributes = "axis"},
    {"GatherND", gather_nd, 2, .attributes = "batch_dims"},
    {"Scatter", scatter_elements, 3, .attributes = "axis"},
    {"ScatterElements", scatter_elements, 3, .attributes = "axis reduction"},
    {"ScatterND", scatter_nd, 3, .attributes = "reduction"},
    {"TensorScatter", tensor_scatter, 3, .attributes = "axis mode"},
    {"OneHot", one_hot, 3, .attributes = "axis"},
    {"ReverseSequence", reverse_sequence, 2, .attributes = "batch_axis time_axis"},
    {0},
};
