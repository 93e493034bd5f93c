/* Short steps that many translations take. */
#include "frontend/onnx/translate.h"

void list_append(dg_shape *list, sym value)
{
    if (list->rank == DG_MAX_RANK)
        raise_error(DG_ERROR_LIMIT, "a rank is above the limit of %d", DG_MAX_RANK);
    list->sizes[list->rank++] = value;
}

dg_shape list_of(const sym *values, int count)
{
    dg_shape list = {0};
    for (int i = 0; i < count; i++)
        list_append(&list, values[i]);
    return list;
}

dg_shape list_join(dg_shape front, dg_shape back)
{
    for (int i = 0; i < back.rank; i++)
        list_append(&front, back.sizes[i]);
    return front;
}

dg_shape axes_between(int first, int end)
{
    dg_shape axes = {0};
    for (int axis = first; axis < end; axis++)
        list_append(&axes, sym_const(axis));
    return axes;
}

sym list_product(dg_shape list)
{
    return sym_product(list.sizes, list.rank);
}

sym size_of(const dg_tensor *x, int axis)
{
    return x->shape.sizes[tensor_wrap_axis(axis, rank_of(x))];
}

dg_shape sizes_between(const dg_tensor *x, int first, int end)
{
    return list_of(x->shape.sizes + first, end - first);
}

dg_shape sizes_of(const dg_tensor *x)
{
    return sizes_between(x, 0, rank_of(x));
}

dg_tensor *converted(dg_tensor *x, dg_dtype dtype)
{
    return x->dtype == dtype && !x->is_number ? x : dg_to(x, dtype);
}

dg_tensor *widened(dg_tensor *x)
{
    return converted(x, compute_dtype(x->dtype));
}

dg_tensor *size_tensor(sym size, dg_dtype dtype)
{
    return converted(trace_tensor_of_ints(&(shape){0}, &size), dtype);
}

dg_tensor *as_scalar(dg_tensor *x)
{
    return rank_of(x) == 0 ? x : dg_reshape(x, DG_NO_SIZES);
}

sym int_in(dg_tensor *x)
{
    SYM_REQUIRE(sym_eq(shape_numel(&x->shape), sym_const(1)), "%s must have one element",
                shape_text(&x->shape));
    return trace_ints(x).items[0];
}

dg_tensor *placed_at(dg_tensor *x, int axis, int rank)
{
    for (int i = 0; i < axis; i++)
        x = dg_unsqueeze(x, 0);
    while (rank_of(x) < rank)
        x = dg_unsqueeze(x, -1);
    return x;
}

dg_tensor *places_along(sym count, int axis, int rank)
{
    return placed_at(dg_arange(0, count, 1), axis, rank);
}

dg_tensor *move_axis(dg_tensor *x, int from, int to)
{
    from = tensor_wrap_axis(from, rank_of(x));
    to = tensor_wrap_axis(to, rank_of(x));
    dg_shape order = {0};
    for (int place = 0, next = 0; place < rank_of(x); place++) {
        next += next == from;
        list_append(&order, sym_const(place == to ? from : next++));
    }
    return dg_permute(x, order);
}

dg_tensor *times(dg_tensor *x, double factor)
{
    return factor == 1 ? x : dg_mul(x, dg_float(factor));
}

dg_tensor *plus(dg_tensor *x, double amount)
{
    return dg_add(x, dg_float(amount));
}

dg_tensor *fitted_to(dg_tensor *x, const dg_tensor *like)
{
    require_broadcast_to(&x->shape, &like->shape);
    return x;
}

void require_sizes(const dg_tensor *x, dg_shape wanted, const char *role)
{
    shape sizes = shape_of(wanted.rank, wanted.sizes);
    sym same = sym_const(rank_of(x) == sizes.rank);
    for (int axis = 0; axis < rank_of(x) && axis < sizes.rank; axis++)
        same = sym_and(same, sym_eq(size_of(x, axis), sizes.sizes[axis]));
    SYM_REQUIRE(same, "%s must be %s, not %s", role, shape_text(&sizes), shape_text(&x->shape));
}

dg_tensor *shifted(dg_tensor *x, int axis, int shift, dg_tensor *fill)
{
    dg_shape before = repeated(rank_of(x), 0);
    dg_shape after = before;
    before.sizes[axis] = sym_const(shift);
    after.sizes[axis] = sym_const(-shift);
    return op_pad(x, before, after, fill);
}

dg_tensor *frozen_list(dg_dtype dtype, int64_t count, const void *items)
{
    dg_tensor *tensor = dg_freeze(dg_tensor_new(dtype, count >= 0, &count, items));
    tensor_expect_valid(tensor);
    return tensor;
}

dg_tensor *cubic_weights(dg_tensor *distances, double sharpness)
{
    dg_tensor *d = distances;
    dg_tensor *near = plus(dg_mul(dg_mul(plus(times(d, sharpness + 2), -sharpness - 3), d), d), 1);
    dg_tensor *far = times(plus(dg_mul(plus(dg_mul(plus(d, -5), d), 8), d), -4), sharpness);
    return dg_where(dg_le(d, dg_float(1)), near, dg_where(dg_lt(d, dg_float(2)), far, dg_float(0)));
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
