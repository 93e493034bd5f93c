/* Ops that slice, split or pad axes. */
#include "frontend/onnx/ops/slices.h"

#include "frontend/ops/views/slicing.h"
#include "symbolic/eliminate.h"

/* No axis is this long. */
#define MAX_AXIS_LENGTH ((int64_t)1 << 60)

/* A start, end or step. */
typedef struct slice_value {
    sym value;
    bool may_be_sentinel; /* It is not constant, and may be a sentinel such as INT64_MAX. */
} slice_value;

/* The threshold is low enough to catch INT32_MAX and INT32_MIN too. */
static bool is_sentinel_sized(int64_t number)
{
    return number > INT32_MAX / 2 || number < INT32_MIN / 2;
}

/* Finds a condition that selects a huge number in `a`, as a Where node can produce; or NULL. */
static const sym_atom *sentinel_condition(sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        bool matters = is_sentinel_sized(term->coefficient) || is_sentinel_sized(a.expr->constant);
        for (int f = 0; f < term->factor_count && matters; f++) {
            if (sym_is_condition(sym_from_atom(term->factors[f])))
                return term->factors[f];
        }
    }
    return NULL;
}

/* 1 or -1 for a sum such as INT64_MAX - n or INT64_MIN + n, and otherwise 0. */
static int sentinel_sign(sym a)
{
    return a.expr ? (a.expr->constant > MAX_AXIS_LENGTH) - (a.expr->constant < -MAX_AXIS_LENGTH)
                  : 0;
}

/* Clamps a sum that sentinel_sign detects to MAX_AXIS_LENGTH or -MAX_AXIS_LENGTH. The slice stays
 * the same, and negating the result or adding to it cannot overflow. */
static sym clamp_sentinel(sym a)
{
    int side = sentinel_sign(a);
    if (side == 0)
        return a;
    sym beyond = sym_offset(a, -side * MAX_AXIS_LENGTH);
    return sym_offset((side > 0 ? sym_min : sym_max)(beyond, sym_const(0)), side * MAX_AXIS_LENGTH);
}

typedef sym slice_rule(sym value, sym size);

/* Applies the rule separately to each branch of a condition that sentinel_condition finds, so that
 * the rule sees a plain number. */
static sym case_split(slice_rule *rule, sym value, sym size)
{
    const sym_atom *choice = sentinel_condition(value);
    if (!choice)
        return rule(value, size);
    return sym_select(sym_from_atom(choice),
                      case_split(rule, sym_assuming(value, choice, true), size),
                      case_split(rule, sym_assuming(value, choice, false), size));
}

static slice_value slice_value_of(const onnx_call *call, int index, sym value)
{
    if (sym_is_const(value))
        return (slice_value){value, false};
    bool is_from_data = trace_value(input(call, index))->origin > IR_FROM_SIZES;
    const sym_symbol *unbacked = sym_newest_unbacked(value);
    return (slice_value){value,
                         is_from_data || sentinel_condition(value) || sentinel_sign(value) ||
                             (unbacked && sym_range_of(unbacked->self).min < -MAX_AXIS_LENGTH)};
}

static bool is_beyond_any_axis(sym index)
{
    return sym_is_const(index) && (index.value > MAX_AXIS_LENGTH || index.value < -MAX_AXIS_LENGTH);
}

/* Wraps and clamps an index to [0, size]. Wrapping adds numbers of opposite signs, so nothing
 * overflows. */
static sym clamp_forward_index(sym index, sym size)
{
    if (is_beyond_any_axis(index))
        return index.value > 0 ? size : sym_const(0);
    sym zero = sym_const(0);
    /* The outer max folds away, unless it takes the solver to prove that size >= 0. */
    return sym_max(sym_min(sym_max(wrapped_index(clamp_sentinel(index), size), zero), size), zero);
}

static sym forward_bound(slice_value bound, sym size)
{
    return bound.may_be_sentinel ? case_split(clamp_forward_index, bound.value, size) : bound.value;
}

/* Wraps an index and clamps it to at most the size, so that adding 1 cannot overflow. */
static sym clamp_backward_index(sym index, sym size)
{
    if (is_beyond_any_axis(index))
        return index.value > 0 ? size : sym_const(-1);
    return sym_min(wrapped_index(clamp_sentinel(index), size), size);
}

/* The exclusive bound just after an index, clamped to at least `min`. */
static sym bound_after(slice_value position, sym size, int64_t min)
{
    if (is_beyond_any_axis(position.value))
        return sym_const(position.value.value > 0 ? INT64_MAX : min);
    sym wrapped = position.may_be_sentinel ? case_split(clamp_backward_index, position.value, size)
                                           : wrapped_index(position.value, size);
    return sym_max(sym_offset(wrapped, 1), sym_const(min));
}

/* The bound just after a backward slice's first element, in a form that keeps the sizes of chained
 * slices short. */
static sym backward_start(slice_value start, sym size, sym low)
{
    if (sym_is(start.value, -1))
        return size;
    /* A start before the first element needs no clamping if `low` excludes that element anyway. */
    if (sym_range_of(low).min >= 1)
        return bound_after(start, size, 0);
    /* On an axis of n, x[-(k+1)::-1] has min(n, max(n - k, 1)) elements. If `size` has that form,
     * this start goes into the inner max, so that chained slices do not nest. */
    const sym_atom *outer = sym_as_atom(size);
    bool is_from_end = sym_is_const(start.value) && start.value.value < 0;
    for (int side = 0; is_from_end && outer && outer->kind == SYM_MIN && side < 2; side++) {
        sym whole = side ? outer->a : outer->b;
        sym rest = side ? outer->b : outer->a;
        if (sym_range_of(rest).min >= 1 && sym_prove(sym_le(rest, sym_max(whole, sym_const(1)))))
            return sym_min(whole, bound_after(start, rest, 1));
    }
    return bound_after(start, size, 1);
}

/* As in ONNX Runtime, the largest int32 or int64 means the end of the axis in either direction. */
static sym is_open_end(sym end, sym size)
{
    (void)size;
    if (sym_as_symbol(end))
        return sym_or(sym_eq(end, sym_const(INT32_MAX)), sym_eq(end, sym_const(INT64_MAX)));
    sym high = sentinel_sign(end) > 0 ? end : clamp_sentinel(end);
    return sym_or(sym_eq(clamp_sentinel(end), sym_const(INT32_MAX)),
                  sym_ge(sym_max(high, sym_const(0)), sym_const(INT64_MAX)));
}

/* Clamps a step that is longer than the axis, since multiplying it by a stride could overflow. */
static sym bounded_step(sym step, sym size)
{
    sym longest = sym_offset(size, 1);
    if (is_beyond_any_axis(step))
        return step.value > 0 ? longest : sym_neg(longest);
    return sym_max(sym_min(clamp_sentinel(step), longest), sym_neg(longest));
}

/* A number with the step's sign, on which comparisons cannot overflow. */
static sym same_sign(sym step, sym size)
{
    (void)size;
    return is_beyond_any_axis(step) ? sym_const(step.value > 0 ? 1 : -1) : clamp_sentinel(step);
}

static bool unbacked_may_be_sentinel(sym index)
{
    return sym_newest_unbacked(index) && sym_range_of(index).max > MAX_AXIS_LENGTH;
}

static dg_tensor *slice_axis(dg_tensor *x, int axis, slice_value start, slice_value end,
                             slice_value step)
{
    sym size = size_of(x, axis);
    sym sign = case_split(same_sign, step.value, size);
    SYM_REQUIRE(sym_ne(sign, sym_const(0)), "the step %s must not be 0", sym_text(step.value));
    bool is_backward = sym_branch(sym_lt(sign, sym_const(0)), "a negative step slices backwards");
    sym stride = step.may_be_sentinel ? case_split(bounded_step, step.value, size) : step.value;
    if (is_backward)
        stride = sym_is(stride, INT64_MIN) ? sym_const(INT64_MAX) : sym_neg(stride);
    start.may_be_sentinel |= unbacked_may_be_sentinel(start.value);
    if (!is_backward) /* Going forwards, a large unbacked end cannot overflow. */
        return op_slice(x, axis, forward_bound(start, size), forward_bound(end, size), stride);
    end.may_be_sentinel |= unbacked_may_be_sentinel(end.value);
    /* Unlike in Python, a start before the first element is clamped to that element. */
    sym is_open = end.may_be_sentinel || sym_is_const(end.value)
                      ? case_split(is_open_end, end.value, size)
                      : sym_const(0);
    sym low =
        sym_is(is_open, 1) ? sym_const(0) : sym_mul(sym_not(is_open), bound_after(end, size, 0));
    sym high = backward_start(start, size, low);
    x = op_slice(x, axis, low, high, sym_const(1));
    return op_slice(dg_flip(x, DG_AXES(axis)), axis, sym_const(0), sym_const(INT64_MAX), stride);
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
    if (!optional_axes(call, "axes", 3, rank_of(x), &axes))
        axes = axes_between(0, count);
    if (axes.rank != count)
        raise_error(DG_ERROR_SHAPE, "a slice needs as many axes as starts");
    for (int i = 0; i < axes.rank; i++)
        x = slice_axis(x, (int)axes.sizes[i].value, slice_value_of(call, 1, starts.items[i]),
                       slice_value_of(call, 2, ends.items[i]),
                       slice_value_of(call, 4, steps.count ? steps.items[i] : sym_const(1)));
    call->outputs[0] = x;
}

dg_tensor **split_pieces(dg_tensor *x, int axis, sym_vec lengths)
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

/* Equal pieces. Since opset 18 the last may be shorter, or empty. */
static sym_vec even_pieces(const onnx_call *call, sym size)
{
    int count = call->output_count;
    if (int_attribute(call, "num_outputs", count) != count)
        malformed(call, "has %d outputs, and another num_outputs", count);
    sym length = sym_ceil_div(size, sym_const(count));
    sym last = sym_sub(size, sym_scale(length, count - 1));
    if (onnx_find_attribute(call, "num_outputs"))
        SYM_REQUIRE(sym_ge(last, sym_const(0)),
                    "the size %s must fill all but the last of %d pieces", sym_text(size), count);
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
    if (nonempty_input(call, 1))
        require_count(call, 1, call->output_count, call->output_count);
    sym_vec lengths;
    optional_ints(call, "split", 1, &lengths);
    if (lengths.count == 0)
        lengths = even_pieces(call, size_of(x, axis));
    if (lengths.count != call->output_count)
        malformed(call, "has %d outputs for %d pieces", call->output_count, lengths.count);
    call->outputs = split_pieces(x, axis, lengths);
}

static dg_shape listed_or_all_axes(const onnx_call *call, const char *attribute, int index)
{
    int rank = rank_of(input(call, 0));
    dg_shape axes;
    return optional_axes(call, attribute, index, rank, &axes) ? axes : axes_between(0, rank);
}

static dg_tensor *pad_value(const onnx_call *call)
{
    if (nonempty_input(call, 2))
        return as_scalar(input(call, 2));
    return dg_float(float_attribute(call, "value", 0));
}

/* Whether op_extend would fail for lack of an element to copy, although none is needed because the
 * input is empty and each of its empty axes stays empty. Constant padding then gives the same
 * result. */
static bool pads_only_empty(const dg_tensor *x, const dg_shape *before, const dg_shape *after)
{
    sym zero = sym_const(0);
    sym is_empty = zero;
    sym stays_empty = sym_const(1);
    sym keeps_none = zero;
    for (int axis = 0; axis < rank_of(x); axis++) {
        sym size = size_of(x, axis);
        sym a = before->sizes[axis];
        sym b = after->sizes[axis];
        sym kept = sym_add(size, sym_add(sym_min(a, zero), sym_min(b, zero)));
        keeps_none = sym_or(keeps_none, sym_lt(kept, sym_or(sym_ne(a, zero), sym_ne(b, zero))));
        is_empty = sym_or(is_empty, sym_eq(size, zero));
        stays_empty =
            sym_and(stays_empty, sym_implies(sym_eq(size, zero), sym_eq(sym_add(a, b), zero)));
    }
    sym applies = sym_and(sym_and(is_empty, stays_empty), keeps_none);
    return sym_is_strict(applies) &&
           sym_branch(applies, "an empty input needs no element to pad with");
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
    if (mode > 0 && modes[mode - 1] != EXTEND_WRAP && pads_only_empty(x, &before, &after))
        mode = 0;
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
        /* Half of the change in size, rounded towards 0. */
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
