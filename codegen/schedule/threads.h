/* How the threads of a GPU task divide work and share values. A team is a group of adjacent threads
 * whose size is a power of two. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_THREADS_H
#define DIMGUARD_CODEGEN_SCHEDULE_THREADS_H

#include "codegen/loop/primitive.h"

#define WARP_THREADS 32

/* The thread's index within its team of `team` threads, and that team's number. */
loop_value *team_member(loop_function *fn, int team);
loop_value *team_number(loop_function *fn, int team);

/* The value from another thread of the warp. All threads of the warp must call this together. */
loop_value *warp_shuffle(loop_function *fn, loop_value *value, loop_value *member);

/* Combines the values of each team of at most a warp. All its threads get the result. */
loop_value *warp_reduce(loop_function *fn, int team, ir_op combine, loop_value *value);

/* Combines the value with that of the first thread of each of the block's warps, from `first_warp`
 * on. A barrier must come between two such calls. */
loop_value *block_reduce(loop_function *fn, int team, ir_op combine, loop_value *value,
                         int first_warp);

/* Combines the values of a warp, or of the whole block. Its first thread gets the result. */
loop_value *team_reduce(loop_function *fn, int team, ir_op combine, loop_value *value);

#endif
