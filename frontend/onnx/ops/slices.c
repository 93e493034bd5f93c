/* Ops that cut, split or pad axes. */
#include "frontend/onnx/ops/slices.h"

/* The same place counted from the other end. */
static sym mirrored(sym place)
{
    return sym_is_const(place) ? sym_const(-1 - place.value) : sym_sub(sym_const(-1), place);
}

static dg_tensor *slice_axis(dg_tensor *x, int axis, sym start, sym end, sym step)
{
    SYM_REQUIRE(sym_ne(step, sym_const(0)), "the step %s must not be 0", sym_text(step));
    if (!sym_branch(sym_lt(step, sym_const(0)), "a negative step slices backwards"))
        return dg_slice(x, axis, start, end, step);
    /* Unlike in Python, a start before the first element is moved to it. */
    sym last = sym_offset(size_of(x, axis), -1);
    sym first = sym_is_const(start) && start.value >= 0
                    ? mirrored(start)
                    : lesser(mirrored(start), positive_part(last));
    sym stride = sym_is(step, INT64_MIN) ? sym_const(INT64_MAX) : sym_neg(step);
    /* As in ONNX Runtime, the largest integer is the far end in either direction. */
    sym stop =
        sym_is(end, INT32_MAX) || sym_is(end, INT64_MAX) ? sym_const(INT64_MAX) : mirrored(end);
    return dg_slice(dg_flip(x, DG_AXES(axis)), axis, first, stop, stride);
}

static void slice(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    require_count(call, 1, 0, rank_of(x));
    sym_vec starts = required_ints(call, "starts", 1);
    int count = starts.count;
    sym_vec ends = counted_ints(call, "ends", 2, count);
    sym_vec steps = optional_input(call, 4) ? counted_ints(call, NULL, 4, count) : (sym_vec){0};
    require_count(call, 3, count, count);
    dg_shape axes;
    if (!given_axes(call, "axes", 3, rank_of(x), &axes))
        axes = axes_between(0, count);
    if (axes.rank != count)
        raise_error(DG_ERROR_SHAPE, "a slice needs as many axes as starts");
    for (int i = 0; i < axes.rank; i++)
        x = slice_axis(x, (int)axes.sizes[i].value, starts.items[i], ends.items[i],
                       steps.count ? steps.items[i] : sym_const(1));
    call->outputs[0] = x;
}

dg_tensor **pieces_of(dg_tensor *x, int axis, sym_vec lengths)
{
    sym total = sym_const(0);
    for (int i = 0; i < lengths.count; i++)
        total = sym_add(total, lengths.items[i]);
    SYM_REQUIRE(sym_eq(total, size_of(x, axis)), "the pieces, %s in all, must fill axis %d of %s",
                sym_text(total), axis, shape_text(&x->shape));
    dg_tensor **pieces = ARENA_ARRAY(scratch(), dg_tensor *, lengths.count);
    sym start = sym_const(0);
    for (int i = 0; i < lengths.count; i++) {
        pieces[i] = dg_narrow(x, axis, start, lengths.items[i]);
        start = sym_add(start, lengths.items[i]);
    }
    return pieces;
}

/* Equal pieces. Since opset 18 the last may be shorter, but not empty. */
static sym_vec even_pieces(const onnx_call *call, sym size)
{
    int count = call->output_count;
    if (int_attribute(call, "num_outputs", count) != count)
        malformed(call, "has %d outputs, and another num_outputs", count);
    sym length = sym_ceil_div(size, sym_const(count));
    sym last = sym_sub(size, sym_scale(length, count - 1));
    if (onnx_find_attribute(call, "num_outputs"))
        SYM_REQUIRE(sym_gt(last, sym_const(0)), "the size %s must fill each of %d pieces",
                    sym_text(size), count);
    else
        SYM_REQUIRE(sym_eq(sym_mod(size, sym_const(count)), sym_const(0)),
                    "the size %s must divide into %d equal pieces", sym_text(size), count);
    if (sym_prove(sym_eq(sym_mod(size, sym_const(count)), sym_const(0))))
        last = length = sym_div(size, sym_const(count));
    sym_vec lengths = {0};
    for (int i = 0; i < count; i++)
        VEC_PUSH(scratch(), &lengths, i + 1 < count ? length : last);
    return lengths;
}

static void split(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    if (call->output_count == 0)
        malformed(call, "has no outputs");
    const dg_tensor *listed = optional_input(call, 1);
    if (listed && !sym_is(shape_numel(&listed->shape), 0))
        require_count(call, 1, call->output_count, call->output_count);
    sym_vec lengths;
    given_ints(call, "split", 1, &lengths);
    if (lengths.count == 0)
        lengths = even_pieces(call, size_of(x, axis));
    if (lengths.count != call->output_count)
        malformed(call, "has %d outputs for %d pieces", call->output_count, lengths.count);
    call->outputs = pieces_of(x, axis, lengths);
}

static dg_shape listed_or_all_axes(const onnx_call *call, const char *attribute, int index)
{
    int rank = rank_of(input(call, 0));
    dg_shape axes;
    return given_axes(call, attribute, index, rank, &axes) ? axes : axes_between(0, rank);
}

static dg_tensor *pad_value(const onnx_call *call)
{
    dg_tensor *given = optional_input(call, 2);
    if (given && !sym_is(shape_numel(&given->shape), 0))
        return as_scalar(given);
    return dg_float(float_attribute(call, "value", 0));
}

static void pad(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape axes = listed_or_all_axes(call, NULL, 3);
    sym_vec amounts = counted_ints(call, "pads", 1, 2 * axes.rank);
    dg_shape before = repeated(rank_of(x), 0);
    dg_shape after = before;
    for (int i = 0; i < axes.rank; i++) {
        before.sizes[axes.sizes[i].value] = amounts.items[i];
        after.sizes[axes.sizes[i].value] = amounts.items[axes.rank + i];
    }
    static const extend_mode modes[] = {EXTEND_EDGE, EXTEND_REFLECT, EXTEND_WRAP};
    int mode = choice_attribute(call, "mode", "constant edge reflect wrap");
    if (mode == 0)
        x = op_pad(x, before, after, pad_value(call));
    for (int axis = 0; axis < rank_of(x) && mode > 0; axis++) {
        if (!sym_is(before.sizes[axis], 0) || !sym_is(after.sizes[axis], 0))
            x = op_extend(x, axis, before.sizes[axis], after.sizes[axis], modes[mode - 1]);
    }
    call->outputs[0] = x;
}

static void center_crop_pad(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape axes = listed_or_all_axes(call, "axes", -1);
    sym_vec sizes = counted_ints(call, NULL, 1, axes.rank);
    dg_shape before = repeated(rank_of(x), 0);
    dg_shape after = before;
    for (int i = 0; i < axes.rank; i++) {
        int axis = (int)axes.sizes[i].value;
        sym added = sym_sub(sizes.items[i], size_of(x, axis));
        /* Half of it, rounded towards 0. */
        before.sizes[axis] = sym_div(sym_add(added, sym_lt(added, sym_const(0))), sym_const(2));
        after.sizes[axis] = sym_sub(added, before.sizes[axis]);
    }
    call->outputs[0] = op_pad(x, before, after, dg_float(0));
}

const onnx_op onnx_slices[] = {
    {"Slice", slice, 5, .attributes = "starts ends axes"},
    {"Split", split, 2, "axis split num_outputs", .since = 2},
    {"Pad", pad, 4, "mode pads value", .since = 2},
    {"CenterCropPad", center_crop_pad, 2, .attributes = "axes"},
    {0},
};
