/* Cancellation checks inside a long task. Most tasks are short because the memory that they read
 * bounds them, but a reduction of broadcasts is not. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_CHECKPOINT_H
#define DIMGUARD_CODEGEN_SCHEDULE_CHECKPOINT_H

#include "codegen/lower/lower.h"

/* Call before a loop that processes `elements` in total. Returns a counter of the work done, or
 * NULL if the bounds prove that the loop is short. */
loop_value *checkpoint_begin(lowering *lower, sym elements);

/* Call inside the loop. Each iteration processes `elements`. */
void checkpoint_after(lowering *lower, loop_value *count, sym elements);

/* Checks for cancellation if `elements` is large, with no counter. The kernel must have scratch. */
void checkpoint_if_many(loop_function *fn, loop_value *elements);

#endif
