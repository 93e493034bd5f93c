/* Transposes in registers, for elements that are wanted along one axis and lie along another. */
#ifndef DIMGUARD_CODEGEN_CPU_TRANSPOSE_H
#define DIMGUARD_CODEGEN_CPU_TRANSPOSE_H

#include "codegen/schedule/nest.h"

/* The columns are the axis in the step's role, and the rows that which the operand lies along. This
 * writes the step's `lanes` columns, from the current block's `first` on, into rows that are
 * `stride` elements apart. The last column repeats, and the rows are rounded up to a multiple of
 * `lanes` with any values. */
void transpose_strip(loop_nest *nest, const schedule_step *step, loop_value *first, loop_value *to,
                     loop_value *stride);

/* Stages all of the block, in rows that are the step's `amount` apart: a multiple of its lanes. */
extern const step_routine transposed;

#endif
