/* Places inside a long task where a kernel finds out that its call is cancelled, and returns. Most
 * tasks are bound by the memory that they read, but a reduction of broadcasts is not. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_CHECKPOINT_H
#define DIMGUARD_CODEGEN_SCHEDULE_CHECKPOINT_H

#include "codegen/lower/lower.h"

/* Call it before a loop that works on that many elements in all. It gives a count of the work done,
 * or NULL if the bounds prove that the loop is short. */
loop_value *checkpoint_begin(lowering *lower, sym elements);

/* Call it in the loop, each turn of which works on that many elements. */
void checkpoint_after(lowering *lower, loop_value *count, sym elements);

/* Without a count, for a kernel that has scratch memory: it looks if these are many. */
void checkpoint_if_many(loop_function *fn, loop_value *elements);

#endif
