#include "frontend/ops/common/shapes.h"

uint32_t axis_bits(const dg_shape *axes)
{
    uint32_t bits = 0;
    for (int i = 0; i < axes->rank; i++)
        bits |= 1U << axes->sizes[i].value;
    return bits;
}

dg_shape at_least_1d(const dg_shape *sizes)
{
    return sizes->rank > 0 ? *sizes : (dg_shape){1, {sym_const(1)}};
}

dg_shape with_size(const dg_shape *sizes, int axis, sym size)
{
    dg_shape result = *sizes;
    result.sizes[axis] = size;
    return result;
}

dg_shape shape_part(const dg_shape *sizes, int first, int end)
{
    return shape_of(end - first, sizes->sizes + first);
}

dg_shape shape_join(dg_shape front, dg_shape back)
{
    for (int i = 0; i < back.rank; i++)
        shape_append(&front, back.sizes[i]);
    return front;
}

dg_shape with_axes_replaced(const dg_shape *sizes, int first, int count, const dg_shape *others)
{
    dg_shape front = shape_part(sizes, 0, first);
    dg_shape back = shape_part(sizes, first + count, sizes->rank);
    return shape_join(shape_join(front, *others), back);
}

dg_shape with_inserted_axis(const dg_shape *sizes, int axis, sym size)
{
    return with_axes_replaced(sizes, axis, 0, &(dg_shape){1, {size}});
}

dg_shape without_axes(const dg_shape *sizes, uint32_t axes)
{
    dg_shape result = {0};
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (!(axes >> axis & 1))
            shape_append(&result, sizes->sizes[axis]);
    }
    return result;
}

dg_shape without_axis(const dg_shape *sizes, int axis)
{
    return without_axes(sizes, 1U << axis);
}

dg_shape list_negated(dg_shape list)
{
    for (int i = 0; i < list.rank; i++)
        list.sizes[i] = sym_neg(list.sizes[i]);
    return list;
}

dg_shape axes_between(int first, int end)
{
    dg_shape axes = {0};
    for (int axis = first; axis < end; axis++)
        shape_append(&axes, sym_const(axis));
    return axes;
}

sym count_along(const dg_shape *sizes, uint32_t axes)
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

sym simplified_min(sym a, sym b)
{
    if (sym_prove(sym_le(a, b)))
        return a;
    return sym_prove(sym_le(b, a)) ? b : sym_min(a, b);
}

#define MAX_UNCLAMPED_WEIGHT 200

sym positive_part(sym amount)
{
    sym zero = sym_const(0);
    /* A large expression keeps its max(), which later arithmetic treats as one atom. That stops
     * sizes from growing along a chain of ops. */
    bool is_short = sym_weight(amount) <= MAX_UNCLAMPED_WEIGHT;
    return is_short && sym_prove(sym_ge(amount, zero)) ? amount : sym_max(amount, zero);
}
