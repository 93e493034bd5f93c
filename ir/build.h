/* The graph builder. Each new node records current_where() as its source location, and an identical
 * existing node is reused.
 *
 * Callers must establish a primitive's preconditions with SYM_REQUIRE. The builder checks dtypes,
 * ranks and constant sizes, and raises DG_ERROR_INTERNAL. Axes are never negative. */
#ifndef DIMGUARD_IR_BUILD_H
#define DIMGUARD_IR_BUILD_H

#include "ir/graph.h"

ir_node *ir_input(ir_graph *graph, dg_dtype dtype, const dg_shape *sizes);

/* Retains `buffer`, or copies the data if `buffer` is NULL. */
ir_node *ir_constant(ir_graph *graph, dg_dtype dtype, const dg_shape *sizes, const void *data,
                     rt_buffer *buffer);

/* Constants of rank 0, converted to the dtype. */
ir_node *ir_float(ir_graph *graph, dg_dtype dtype, double value);
ir_node *ir_int(ir_graph *graph, dg_dtype dtype, int64_t value);

ir_node *ir_ints(ir_graph *graph, const dg_shape *sizes, const sym *elements);
ir_node *ir_sym(ir_graph *graph, sym value); /* int64 of rank 0. */
ir_node *ir_iota(ir_graph *graph, sym count);

ir_node *ir_cast(ir_node *x, dg_dtype dtype);
ir_node *ir_unary(ir_op op, ir_node *x);

/* These two broadcast operands of rank 0, and axes whose size is the constant 1. */
ir_node *ir_binary(ir_op op, ir_node *a, ir_node *b);
ir_node *ir_select(ir_node *condition, ir_node *yes, ir_node *no);

ir_node *ir_view(ir_node *x, const dg_shape *sizes, const ir_view_map *mapping);
ir_node *ir_reshape(ir_node *x, const dg_shape *sizes);
ir_node *ir_concat(ir_node *const *parts, int count, int axis);
ir_node *ir_pad(ir_node *x, const sym *before, const sym *after, ir_node *fill);

/* The index comes from ir_checked_index, unless it is in range by construction. */
ir_node *ir_gather(ir_node *source, ir_node *index, int axis);
ir_node *ir_scatter(ir_node *base, ir_node *index, ir_node *updates, int axis, ir_op combine);

ir_node *ir_reduce(ir_op combine, ir_node *x, uint32_t axes);
ir_node *ir_scan(ir_op combine, ir_node *x, int axis);
ir_node *ir_argsort(ir_node *x, int axis, bool descending);
ir_node *ir_matmul(ir_node *a, ir_node *b);
ir_node *ir_widening_matmul(ir_node *a, ir_node *b, dg_dtype dtype);
ir_node *ir_convolution(ir_node *windows, ir_node *filters, dg_dtype dtype);

/* A node with the draft's attributes, over other operands. Inputs must be copied in order. */
ir_node *ir_copy(ir_graph *graph, const ir_node *draft, ir_node **operands);

/* Copies a node into `graph`. `copies` maps the ids of its operands to their copies. */
ir_node *ir_copy_over(ir_graph *graph, const ir_node *old, ir_node *const *copies);

/* Common views. */

/* The mapping that leaves a source of this rank unchanged. */
ir_view_map ir_identity_map(int rank);

/* By NumPy's rule. An axis whose size may or may not be 1 gets a step chosen at run time. */
ir_node *ir_broadcast(ir_node *x, const dg_shape *sizes);

/* Axis a of the result is axis order[a] of x. */
ir_node *ir_permute(ir_node *x, const int *order);

/* The other axes keep their order. */
ir_node *ir_move_axis(ir_node *x, int from, int to);

/* Along the axis, `count` elements from `start`, `step` apart. */
ir_node *ir_slice(ir_node *x, int axis, sym start, sym count, sym step);

ir_node *ir_unsqueeze(ir_node *x, int axis);

/* Drops the axes in the bit mask `axes`, keeping element 0 along each. */
ir_node *ir_squeeze(ir_node *x, uint32_t axes);

/* As PyTorch's as_strided, on the elements of `x` in row-major order. */
ir_node *ir_as_strided(ir_node *x, const dg_shape *sizes, const sym *strides, sym offset);

/* Values. */

/* An integer index as int64 in [0, limit). With `wraps`, -limit to -1 count from the end. Unless
 * the range is proven, this adds a requirement if the values are exact expressions of sizes, and
 * otherwise a run-time check. */
ir_node *ir_checked_index(ir_node *index, sym limit, bool wraps);

/* A new unbacked symbol for the integer in `x`, which has one element. The caller guarantees the
 * range, and may add facts through sym_assume. */
sym ir_bind(ir_node *x, sym_range range);

#endif
