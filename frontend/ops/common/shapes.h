/* Arithmetic on sizes and lists of them. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_SHAPES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_SHAPES_H

#include "frontend/tensor/tensor.h"

/* A bit mask of the listed axes, which must be constants that are not negative. */
uint32_t axis_bits(const dg_shape *axes);

/* The sizes, or [1] for a scalar, which ops along an axis treat as one element. */
dg_shape at_least_1d(const dg_shape *sizes);

/* The sizes with one replaced, inserted or dropped. */
dg_shape with_size(const dg_shape *sizes, int axis, sym size);
dg_shape with_inserted_axis(const dg_shape *sizes, int axis, sym size);
dg_shape without_axis(const dg_shape *sizes, int axis);
dg_shape without_axes(const dg_shape *sizes, uint32_t axes);

/* The sizes with `count` axes from `first` replaced by others. */
dg_shape with_axes_replaced(const dg_shape *sizes, int first, int count, const dg_shape *others);

/* The sizes of the axes from `first` up to but without `end`. */
dg_shape shape_part(const dg_shape *sizes, int first, int end);
dg_shape shape_join(dg_shape front, dg_shape back);

/* The product of the sizes of the axes in the bit mask. */
sym count_along(const dg_shape *sizes, uint32_t axes);

/* A list of `rank` copies of the value. */
dg_shape repeated(int rank, int64_t value);

dg_shape list_negated(dg_shape list);

/* The axes from `first` up to but without `end`. */
dg_shape axes_between(int first, int end);

/* min(a, b), simplified to one operand where their order is proven. */
sym simplified_min(sym a, sym b);

/* max(amount, 0), simplified to `amount` where that is proven not to be negative. */
sym positive_part(sym amount);

#endif
