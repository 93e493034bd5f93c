#include "frontend/ops/common/composites.h"

#include "frontend/trace/trace.h"

sym size_of(const dg_tensor *x, int axis)
{
    return x->shape.sizes[tensor_wrap_axis(axis, rank_of(x))];
}

dg_shape sizes_between(const dg_tensor *x, int first, int end)
{
    return shape_of(end - first, x->shape.sizes + first);
}

sym numel_between(const dg_tensor *x, int first, int end)
{
    return sym_product(x->shape.sizes + first, end - first);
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
    return converted(trace_tensor_of_ints(&(dg_shape){0}, &size), dtype);
}

dg_tensor *aligned_to_axis(dg_tensor *x, int axis, int rank)
{
    for (int i = 0; i < axis; i++)
        x = dg_unsqueeze(x, 0);
    while (rank_of(x) < rank)
        x = dg_unsqueeze(x, -1);
    return x;
}

dg_tensor *iota_along(sym count, int axis, int rank)
{
    return aligned_to_axis(dg_arange(0, count, 1), axis, rank);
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

dg_tensor *require_broadcastable(dg_tensor *x, const dg_tensor *like)
{
    require_broadcast_to(&x->shape, &like->shape);
    return x;
}

dg_tensor *shifted(dg_tensor *x, int axis, int shift, dg_tensor *fill)
{
    dg_shape before = repeated(rank_of(x), 0);
    dg_shape after = before;
    before.sizes[axis] = sym_const(shift);
    after.sizes[axis] = sym_const(-shift);
    return op_pad(x, before, after, fill);
}
