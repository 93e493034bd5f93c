/* Ops that pick elements by their values. */
#include "frontend/onnx/translate.h"
#include "frontend/ops/indexing/grouping.h"

static void top_k(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    sym count =
        call->node->opset < 10 ? sym_const(required_int_attribute(call, "k")) : input_int(call, 1);
    dg_selection top = dg_topk(x, count, axis_attribute(call, "axis", -1, rank_of(x)),
                               flag_attribute(call, "largest", true));
    call->outputs[0] = top.values;
    call->outputs[1] = top.indices;
}

static void arg_extreme(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    bool keeps = flag_attribute(call, "keepdims", true);
    bool takes_last = flag_attribute(call, "select_last_index", false);
    if (takes_last)
        x = dg_flip(x, DG_AXES(axis));
    dg_tensor *position =
        is_op(call, "ArgMax") ? dg_argmax(x, axis, keeps) : dg_argmin(x, axis, keeps);
    call->outputs[0] =
        takes_last ? dg_sub(dg_integer(sym_offset(size_of(x, axis), -1)), position) : position;
}

/* The indices of a vector's nonzero elements. Their count is known while tracing if sizes decide
 * it: before opset 11, exporters write a range as NonZero of a vector of ones. */
static dg_tensor *true_positions(dg_tensor *x)
{
    dg_tensor *mask = converted(x, DG_BOOL);
    dg_tensor *total = dg_sum(mask, DG_ALL_AXES, false);
    if (!follows_from_sizes(total))
        return dg_select(dg_nonzero(mask), 1, 0);
    sym count = scalar_int(total);
    if (sym_prove(sym_eq(count, size_of(mask, 0))))
        return dg_arange(0, count, 1);
    return dg_narrow(dg_sort(converted(mask, DG_INT32), 0, true).indices, 0, 0, count);
}

static void non_zero(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    call->outputs[0] =
        rank_of(x) == 1 ? dg_unsqueeze(true_positions(x), 0) : dg_transpose(dg_nonzero(x), 0, 1);
}

/* The first input and its axis. Without that attribute, the input is flattened. */
static dg_tensor *along_axis_or_flat(const onnx_call *call, int *axis)
{
    dg_tensor *x = input(call, 0);
    if (!onnx_find_attribute(call, "axis"))
        x = dg_flatten(x, 0, -1);
    *axis = axis_attribute(call, "axis", 0, rank_of(x));
    return x;
}

static void compress(onnx_call *call)
{
    int axis = 0;
    dg_tensor *x = along_axis_or_flat(call, &axis);
    dg_tensor *mask = dg_slice(input_of_rank(call, 1, 1, 1), 0, 0, size_of(x, axis), 1);
    call->outputs[0] = dg_index_select(x, axis, true_positions(mask));
}

static void unique(onnx_call *call)
{
    int axis = 0;
    dg_tensor *x = along_axis_or_flat(call, &axis);
    sym length = size_of(x, axis);
    slice_runs runs = find_runs(x, axis, true);
    dg_tensor *starts = true_positions(runs.is_new);
    dg_tensor *firsts = dg_index_select(runs.order, 0, starts);
    dg_tensor *counts = dg_sub(shifted(starts, 0, -1, dg_integer(length)), starts);
    dg_tensor *groups = dg_sub(dg_cumsum(runs.is_new, 0), dg_integer(1));
    if (!flag_attribute(call, "sorted", true)) {
        dg_selection by_first = dg_sort(firsts, 0, false);
        firsts = by_first.values;
        counts = dg_index_select(counts, 0, by_first.indices);
        groups = dg_index_select(dg_sort(by_first.indices, 0, false).indices, 0, groups);
    }
    call->outputs[0] = dg_index_select(x, axis, firsts);
    call->outputs[1] = firsts;
    if (wants_output(call, 2))
        call->outputs[2] = dg_scatter(groups, 0, runs.order, groups);
    call->outputs[3] = counts;
}

const onnx_op onnx_searches[] = {
    {"TopK", top_k, 2, .attributes = "axis k largest sorted"},
    {"ArgMax", arg_extreme, 1, .attributes = "axis keepdims select_last_index"},
    {"ArgMin", arg_extreme, 1, .attributes = "axis keepdims select_last_index"},
    {"NonZero", non_zero, .max_inputs = 1},
    {"Compress", compress, 2, .attributes = "axis"},
    {"Unique", unique, 1, .attributes = "axis sorted"},
    {0},
};
