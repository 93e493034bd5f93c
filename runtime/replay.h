/* Runs counted loops without their bodies' host programs.
 *
 * Many bodies only launch kernels, at the same sizes in every iteration, with arguments that are
 * affine in the iteration's number. The state alternates between two buffers, and a collected value
 * is written in its place, so addresses are affine too over every second iteration. The launches of
 * the first few iterations are recorded, and give those of all the others.
 *
 * A recorded loop cannot fail and allocates nothing, so it can wait, and then run on a worker
 * beside loops that it does not depend on. */
#ifndef DIMGUARD_RUNTIME_REPLAY_H
#define DIMGUARD_RUNTIME_REPLAY_H

#include "runtime/control.h"
#include "runtime/program.h"
#include "runtime/workspace.h"

typedef struct rt_replay rt_replay;

/* The loops of one call that are recorded and have not run. None reads another's results. */
typedef struct rt_replays {
    arena *owner; /* NULL if there are none. */
    VEC(rt_replay *) loops;
    rt_workspace *workspace; /* The call's. Each loop has one nested in that of the loop before. */
    int threads;
    bool profile;

    /* Executes a body's steps, with the call's `recording` set. */
    void (*record)(rt_program *body, const rt_call *call, rt_workspace *workspace);
    int workspace_blocks; /* What `record` needs besides the body's regions. */
} rt_replays;

bool rt_replay_suits(const rt_control *control, const rt_host_program *body,
                     const rt_control_call *call);

/* Records a loop that suits. Its results, in the scratch arena, have their sizes and addresses at
 * once, and their elements after rt_replays_finish. */
rt_results *rt_replays_add(rt_replays *waiting, const rt_control *control, rt_program *body,
                           const rt_control_call *call);

/* Whether a waiting loop reads or writes any of the tensors. */
bool rt_replays_use(const rt_replays *waiting, const rt_results *results);

void rt_replays_finish(rt_replays *waiting);

/* What a body's RT_OUTPUT and RT_LAUNCH do while it is recorded. */
void *rt_replay_output(rt_replay *loop, int number, const rt_tensor *described);
void rt_replay_launch(rt_replay *loop, const int64_t *operands, int count, int number);

#endif
