/* Axes and broadcasting. */
#include "frontend/ops/common/rules.h"

#include "base/integer.h"

void expect_rank(const op_call *call, int arg, int rank)
{
    if (op_sizes(call, arg)->rank != rank)
        raise_error(DG_ERROR_SHAPE, "%s needs a tensor of rank %d, not %s", op_short_name(call->op),
                    rank, shape_text(op_sizes(call, arg)));
}

void expect_rank_from(const op_call *call, int arg, int rank)
{
    if (op_sizes(call, arg)->rank < rank)
        raise_error(DG_ERROR_SHAPE, "%s needs a tensor of rank %d or more, not %s",
                    op_short_name(call->op), rank, shape_text(op_sizes(call, arg)));
}

int wrap_axis_arg(op_call *call, int arg, int rank)
{
    int axis = tensor_wrap_axis(call->args[arg].integer.value, rank);
    call->args[arg].integer = sym_const(axis);
    return axis;
}

uint32_t wrap_axes_arg(op_call *call, int arg, int rank)
{
    shape *axes = &call->args[arg].list;
    uint32_t seen = 0;
    for (int i = 0; i < axes->rank; i++) {
        int axis = tensor_wrap_axis(sym_specialize(axes->sizes[i], "it is an axis"), rank);
        if (seen >> axis & 1)
            raise_error(DG_ERROR_SHAPE, "axis %d is listed twice", axis);
        seen |= 1U << axis;
        axes->sizes[i] = sym_const(axis);
    }
    return seen;
}

uint32_t axis_bits(const shape *axes)
{
    uint32_t bits = 0;
    for (int i = 0; i < axes->rank; i++)
        bits |= 1U << axes->sizes[i].value;
    return bits;
}

shape at_least_1d(const shape *sizes)
{
    return sizes->rank > 0 ? *sizes : (shape){1, {sym_const(1)}};
}

shape with_size(const shape *sizes, int axis, sym size)
{
    shape result = *sizes;
    result.sizes[axis] = size;
    return result;
}

shape shape_part(const shape *sizes, int first, int end)
{
    return shape_of(end - first, sizes->sizes + first);
}

shape shape_join(const shape *front, const shape *back)
{
    shape result = *front;
    for (int axis = 0; axis < back->rank; axis++)
        shape_append(&result, back->sizes[axis]);
    return result;
}

shape with_axes_replaced(const shape *sizes, int first, int count, const shape *others)
{
    shape front = shape_part(sizes, 0, first);
    shape back = shape_part(sizes, first + count, sizes->rank);
    front = shape_join(&front, others);
    return shape_join(&front, &back);
}

shape with_axis(const shape *sizes, int axis, sym size)
{
    return with_axes_replaced(sizes, axis, 0, &(shape){1, {size}});
}

shape without_axes(const shape *sizes, uint32_t axes)
{
    shape result = {0};
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (!(axes >> axis & 1))
            shape_append(&result, sizes->sizes[axis]);
    }
    return result;
}

shape without_axis(const shape *sizes, int axis)
{
    return without_axes(sizes, 1U << axis);
}

void list_append(dg_shape *list, sym value)
{
    if (list->rank == DG_MAX_RANK)
        raise_error(DG_ERROR_LIMIT, "a rank is above the limit of %d", DG_MAX_RANK);
    list->sizes[list->rank++] = value;
}

dg_shape axes_between(int first, int end)
{
    dg_shape axes = {0};
    for (int axis = first; axis < end; axis++)
        list_append(&axes, sym_const(axis));
    return axes;
}

sym count_along(const shape *sizes, uint32_t axes)
{
    sym count = sym_const(1);
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (axes >> axis & 1)
            count = sym_mul(count, sizes->sizes[axis]);
    }
    return count;
}

dg_shape repeated(int rank, int64_t value)
{
    dg_shape list = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        list.sizes[axis] = sym_const(value);
    return list;
}

sym lesser(sym a, sym b)
{
    if (sym_prove(sym_le(a, b)))
        return a;
    return sym_prove(sym_le(b, a)) ? b : sym_min(a, b);
}

sym positive_part(sym amount)
{
    sym zero = sym_const(0);
    return sym_prove(sym_ge(amount, zero)) ? amount : sym_max(amount, zero);
}

void require_size(sym size)
{
    SYM_REQUIRE(sym_ge(size, sym_const(0)), "the size %s must not be negative", sym_text(size));
}

void require_step(sym step)
{
    SYM_REQUIRE(sym_gt(step, sym_const(0)), "the step %s must be positive", sym_text(step));
}

bool means_minus_one(sym size, const char *why)
{
    /* A size that comes from data cannot be branched on, and trusted code computes no -1. */
    bool is_true_size =
        !sym_is_const(size) && (sym_newest_unbacked(size) || sym_trusts_requirements());
    return !is_true_size && sym_branch(sym_eq(size, sym_const(-1)), why);
}

/* The size that lies `place` axes from the end, where a missing axis has size 1. */
static sym size_from_end(const shape *sizes, int place)
{
    return place <= sizes->rank ? sizes->sizes[sizes->rank - place] : sym_const(1);
}

static sym stretches_to(sym from, sym to)
{
    if (sym_same(from, to) || sym_is(from, 1))
        return sym_const(1);
    return sym_or(sym_eq(from, to), sym_eq(from, sym_const(1)));
}

void require_broadcast(const shape *a, const shape *b)
{
    for (int place = 1; place <= a->rank && place <= b->rank; place++) {
        sym m = size_from_end(a, place);
        sym n = size_from_end(b, place);
        SYM_REQUIRE(sym_or(stretches_to(m, n), sym_eq(n, sym_const(1))),
                    "to broadcast %s with %s, the sizes %s and %s must be equal or one of them 1",
                    shape_text(a), shape_text(b), sym_text(m), sym_text(n));
    }
}

void require_broadcast_to(const shape *from, const shape *to)
{
    if (from->rank > to->rank)
        raise_error(DG_ERROR_SHAPE, "%s has too many axes to be broadcast to %s", shape_text(from),
                    shape_text(to));
    for (int place = 1; place <= from->rank; place++) {
        sym m = size_from_end(from, place);
        sym n = size_from_end(to, place);
        SYM_REQUIRE(stretches_to(m, n), "to broadcast %s to %s, the size %s must be %s or 1",
                    shape_text(from), shape_text(to), sym_text(m), sym_text(n));
    }
}

static sym broadcast_size(sym a, sym b)
{
    if (sym_same(a, b) || sym_is(b, 1))
        return a;
    if (sym_is(a, 1))
        return b;
    sym simpler = sym_weight(a) <= sym_weight(b) ? a : b;
    sym other = sym_same(simpler, a) ? b : a;
    if (sym_is_const(simpler) || sym_prove(stretches_to(other, simpler)))
        return simpler;
    if (sym_prove(stretches_to(simpler, other)))
        return other;
    /* The larger one, unless either is 0. Unlike a select this is one atom, so that the product of
     * such sizes stays one term. */
    sym zero = sym_const(0);
    if (sym_prove(sym_eq(sym_eq(a, zero), sym_eq(b, zero))))
        return sym_max(a, b);
    return sym_max(sym_mul(a, sym_ne(b, zero)), sym_mul(b, sym_ne(a, zero)));
}

shape broadcast_shape(const shape *a, const shape *b)
{
    shape result = {.rank = (int)int_max(a->rank, b->rank)};
    for (int place = 1; place <= result.rank; place++)
        result.sizes[result.rank - place] =
            broadcast_size(size_from_end(a, place), size_from_end(b, place));
    return result;
}

void replace_args(op_call *call, const op_arg *args, int count)
{
    call->args = ARENA_COPY(scratch(), op_arg, args, count);
    call->arg_count = count;
}

void meta_like_first(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), *op_sizes(call, 0)};
}

void meta_listed(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
}
