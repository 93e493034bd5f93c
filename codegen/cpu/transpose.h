/* Transposes in registers, for an operand that is contiguous along one axis but needed along
 * another. */
#ifndef DIMGUARD_CODEGEN_CPU_TRANSPOSE_H
#define DIMGUARD_CODEGEN_CPU_TRANSPOSE_H

#include "codegen/schedule/nest.h"

/* Transposes a strip of `step->lanes` columns, from column `first` of the current block, into rows
 * that are `stride` elements apart. The columns are the axis in the step's role, and the rows the
 * axis along which the operand is contiguous. The last column is repeated as needed, and the rows
 * are padded with arbitrary values to a multiple of `lanes`. In a panel of small
 * integers, each run moves as one element. */
void transpose_strip(loop_nest *nest, const schedule_step *step, loop_value *first, loop_value *to,
                     loop_value *stride);

/* Packs the whole block, in rows `step->amount` apart, which must be a multiple of its lanes. */
extern const step_routine transposed;

#endif
