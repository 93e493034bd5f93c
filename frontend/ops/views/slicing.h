/* Helpers for the ops that take or replace a slice of one axis of their first argument. */
#ifndef DIMGUARD_FRONTEND_OPS_VIEWS_SLICING_H
#define DIMGUARD_FRONTEND_OPS_VIEWS_SLICING_H

#include "frontend/ops/family.h"

/* `count` elements from `start`, `step` apart. An op's `check` stores one for each result in the
 * call's `geometry`. */
typedef struct axis_slice {
    int axis;
    sym start;
    sym count;
    sym step;
} axis_slice;

void set_slice_geometry(op_call *call, axis_slice slice);

/* These check the arguments from `first_arg` on, and return the slice that they describe. The first
 * takes an axis, start, end and step, and the second an axis and an index. */
axis_slice slice_from_range_args(op_call *call, int first_arg);
axis_slice slice_from_index_args(op_call *call, int first_arg);

/* The op_def functions of an op whose results are those slices. */
void meta_slices(const op_call *call, op_meta *results);
op_placement layout_slice(const op_call *call, int result, const dg_shape *sizes);
void decompose_slices(const op_call *call, ir_node **results);

/* The same for slices of one element, whose axis is the second argument and is dropped. */
void meta_selected(const op_call *call, op_meta *results);
op_placement layout_selected(const op_call *call, int result, const dg_shape *sizes);
void decompose_selected(const op_call *call, ir_node **results);

/* Wraps a negative index, which counts from the end. */
sym wrapped_index(sym index, sym size);

#endif
