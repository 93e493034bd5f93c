#include "frontend/ops/common/composites.h"

#include "frontend/trace/trace.h"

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

dg_shape list_negated(dg_shape list)
{
    for (int i = 0; i < list.rank; i++)
        list.sizes[i] = sym_neg(list.sizes[i]);
    return list;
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
    return dg_movedim(x, DG_AXES(from), DG_AXES(to));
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
