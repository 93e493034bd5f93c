/* Arithmetic on sizes and lists of them. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_SHAPES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_SHAPES_H

#include "frontend/tensor/tensor.h"

/* A bit mask of the listed axes, which must be constants that are not negative. */
uint32_t axis_bits(const shape *axes);

/* The sizes, or [1] for a scalar, which ops along an axis treat as one element. */
shape at_least_1d(const shape *sizes);

/* The sizes with one replaced, inserted or dropped. */
shape with_size(const shape *sizes, int axis, sym size);
shape with_inserted_axis(const shape *sizes, int axis, sym size);
shape without_axis(const shape *sizes, int axis);
shape without_axes(const shape *sizes, uint32_t axes);

/* The sizes with `count` axes from `first` replaced by others. */
shape with_axes_replaced(const shape *sizes, int first, int count, const shape *others);

/* The sizes of the axes from `first` up to but without `end`. */
shape shape_part(const shape *sizes, int first, int end);
shape shape_join(shape front, shape back);

/* The product of the sizes of the axes in the bit mask. */
sym count_along(const shape *sizes, uint32_t axes);

/* A list of `rank` copies of the value. */
shape repeated(int rank, int64_t value);

shape list_negated(shape list);

/* The axes from `first` up to but without `end`. */
shape axes_between(int first, int end);

/* min(a, b), simplified to one operand where their order is proven. */
sym simplified_min(sym a, sym b);

/* max(amount, 0), simplified to `amount` where that is proven not to be negative. */
sym positive_part(sym amount);

#endif
