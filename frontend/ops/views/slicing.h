/* Helpers for the ops that take or replace a slice of one axis of their first argument. */
#ifndef DIMGUARD_FRONTEND_OPS_VIEWS_SLICING_H
#define DIMGUARD_FRONTEND_OPS_VIEWS_SLICING_H

#include "frontend/ops/family.h"

/* A `check` leaves one of these for each result as the call's geometry. */
typedef struct piece {
    int axis;
    sym start;
    sym count;
    sym step;
} piece;

void set_piece(op_call *call, piece taken);

/* Check the arguments from `first_arg` on: an axis, start, end and step, or an axis and an index.
 */
piece piece_sliced(op_call *call, int first_arg);
piece piece_selected(op_call *call, int first_arg);

/* The op_def functions of an op whose results are those slices. */
void meta_pieces(const op_call *call, op_meta *results);
op_placement layout_piece(const op_call *call, int result, const shape *sizes);
void decompose_pieces(const op_call *call, ir_node **results);

/* The same for pieces of one element, whose axis is the second argument and is dropped. */
void meta_selected(const op_call *call, op_meta *results);
op_placement layout_selected(const op_call *call, int result, const shape *sizes);
void decompose_selected(const op_call *call, ir_node **results);

/* Wraps a negative index, which counts from the end. */
sym wrapped_index(sym index, sym size);

#endif
