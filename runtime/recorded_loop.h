/* Runs counted loops without their bodies' host programs.
 *
 * Many bodies only launch kernels, at the same sizes in every iteration, with arguments that are
 * affine in the iteration's number. The state alternates between two buffers, and a collected value
 * is written straight into its slice of the result, so addresses are affine too over every second
 * iteration. The launches of the first few iterations are recorded, and give those of all the
 * others.
 *
 * A recorded loop cannot fail and allocates nothing, so it can be deferred, and then run on a
 * worker concurrently with loops that it does not depend on. */
#ifndef DIMGUARD_RUNTIME_RECORDED_LOOP_H
#define DIMGUARD_RUNTIME_RECORDED_LOOP_H

#include "runtime/control.h"
#include "runtime/program.h"
#include "runtime/workspace.h"

typedef struct rt_recorded_loop rt_recorded_loop;

/* The loops of one call that are recorded and have not run. None reads another's results. */
typedef struct rt_deferred_loops {
    arena *owner; /* NULL if there are none. */
    VEC(rt_recorded_loop *) loops;
    rt_workspace *workspace; /* The call's. Each loop's workspace is nested in the previous one. */
    int threads;
    bool profile;

    /* Executes a body's steps, with the call's `recording` set. */
    void (*record)(rt_program *body, const rt_call *call, rt_workspace *workspace);
    int workspace_blocks; /* What `record` needs besides the body's segments. */
} rt_deferred_loops;

bool rt_loop_is_recordable(const rt_control *control, const rt_host_program *body,
                           const rt_control_call *call);

/* Records and defers a loop that is recordable. Its results, in the scratch
 * arena, have their sizes and addresses at once, and their elements after rt_deferred_loops_finish.
 */
rt_results *rt_deferred_loops_add(rt_deferred_loops *deferred, const rt_control *control,
                                  rt_program *body, const rt_control_call *call);

/* Whether a deferred loop reads or writes any of the tensors. */
bool rt_deferred_loops_access(const rt_deferred_loops *deferred, const rt_results *results);

void rt_deferred_loops_finish(rt_deferred_loops *deferred);

/* What a body's RT_OUTPUT and RT_LAUNCH do while it is recorded. */
void *rt_recorded_loop_output(rt_recorded_loop *loop, int number, const rt_tensor *described);
void rt_recorded_loop_launch(rt_recorded_loop *loop, const int64_t *operands, int count,
                             int number);

#endif
