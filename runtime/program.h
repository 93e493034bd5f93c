/* A variant as the runtime sees it: a small host program that computes sizes, checks them, plans
 * memory and launches kernels. */
#ifndef DIMGUARD_RUNTIME_PROGRAM_H
#define DIMGUARD_RUNTIME_PROGRAM_H

#include <dimguard/buffer.h>
#include <dimguard/inspect.h>

#include "runtime/abi.h"
#include "runtime/state.h"

typedef struct rt_program rt_program;

typedef struct rt_call {
    const int64_t *symbols;    /* The values of the graph's `parameters`, in their order. */
    const void *const *inputs; /* The data of the graph's inputs, each contiguous. */
    rt_tensor *outputs;        /* Receives contiguous tensors, whose references are the caller's. */
    int threads;               /* 0 means the cores that the process may use. */
    bool profile;

    /* For finding stray accesses. If set, every output, intermediate and thread's scratch gets a
     * buffer of its own from it, of exactly the size that the program claims to need. */
    rt_buffer *(*allocate)(size_t bytes);

    /* Where the inputs are, as rt_tensor_on_device gives them, and where the outputs will be. It is
     * a GPU exactly if the plan has a `gpu_architecture`, and the same one in every call. */
    int64_t device;

    /* On the CPU, the first outputs are computed in these, and have no buffer. */
    dg_buffer *destinations;
    int destination_count;

    const rt_session_call *session; /* May be NULL. */

    /* In a loop over rows: where each output goes, which then moves on past it. */
    char **cursors;
} rt_call;

/* The programs that one of a plan's controls runs. */
typedef struct rt_bodies {
    rt_program *programs[RT_MOST_BODIES];
} rt_bodies;

/* `owner` is a child of `parent`, which the program takes over. It holds the plan, the bodies and
 * the list of addresses, and keeps alive what they point to and the shelf of runtime/workspace.h.
 */
rt_program *rt_program_new(arena *parent, arena *owner, const rt_plan *plan,
                           const void *const *resources, const rt_bodies *bodies, rt_buffer *shelf);

/* Raises DG_ERROR_DEVICE if the code is for another kind of device, or a CPU with more. */
void rt_program_expect_runnable(const rt_program *program, int64_t device);

/* Many threads may run one program at once. On a failed check, an overflow or a lack of memory it
 * raises, and gives no outputs. */
void rt_program_run(rt_program *program, const rt_call *call);

const rt_plan *rt_program_plan(const rt_program *program);
const rt_bodies *rt_program_bodies(const rt_program *program);
struct rt_generator *rt_program_generator(const rt_program *program);

void rt_program_release(rt_program *program);

/* Has the arena release it. */
void rt_program_defer(arena *owner, rt_program *program);

/* The time that profiled calls have spent in each launch, the bodies' last. Leaves `variant` at 0.
 */
int rt_program_launch_count(const rt_program *program);
dg_kernel_time rt_program_launch_time(const rt_program *program, int launch);

/* The padded places that its calls have not computed. */
int64_t rt_program_skipped_places(const rt_program *program);

#endif
