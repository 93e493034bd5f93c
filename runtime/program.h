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

    /* For detecting out-of-bounds accesses, or for keeping a run's tensors out of the buffer pool.
     * If set, it allocates a separate buffer for every output, intermediate and thread's scratch,
     * of exactly the size that the program claims to need. */
    rt_buffer *(*allocate)(size_t bytes);

    /* The device of the inputs, as rt_tensor_on_device gives them, and of the outputs. It is a GPU
     * exactly if the host program has a `gpu_architecture`, and is the same in every call. */
    int64_t device;

    /* On the CPU, the first outputs are computed directly in these, and get no rt_buffer. */
    dg_buffer *destinations;
    int destination_count;

    const rt_session_call *session; /* May be NULL. */

    /* In a loop over rows: the address for each output, which advances past what is written. */
    char **cursors;
    const void *needed_positions; /* On a GPU: the host's copy of that loop's first input. */

    struct cuda_row_recorder
        *row_recorder;                  /* If set, it allocates segments and records launches. */
    struct rt_recorded_loop *recording; /* If set, it allocates outputs and records launches. */
} rt_call;

/* The bodies of one rt_control. */
typedef struct rt_bodies {
    rt_program *programs[RT_MAX_BODIES];
} rt_bodies;

/* The program takes `owner` over from its parent arena `parent`. `owner` holds the host program,
 * the bodies and the resources' addresses, and keeps the resources and the buffer pool alive. */
rt_program *rt_program_new(arena *parent, arena *owner, const rt_host_program *host,
                           const void *const *resources, const rt_bodies *bodies,
                           rt_buffer *buffer_pool);

/* Raises DG_ERROR_DEVICE if the code is for another kind of device, or needs missing CPU
 * features. */
void rt_program_expect_runnable(const rt_program *program, int64_t device);

/* Many threads may run one program at once. On a failed check, an overflow or a lack of memory it
 * raises, and gives no outputs. */
void rt_program_run(rt_program *program, const rt_call *call);

const rt_host_program *rt_program_host(const rt_program *program);
const rt_bodies *rt_program_bodies(const rt_program *program);
struct rt_generator *rt_program_generator(const rt_program *program);

void rt_program_release(rt_program *program);

/* Releases the program when the arena is cleared. */
void rt_program_defer(arena *owner, rt_program *program);

/* The time that profiled calls have spent in each launch. The bodies' launches come last. `variant`
 * is left at 0. */
int rt_program_launch_count(const rt_program *program);
dg_kernel_time rt_program_launch_time(const rt_program *program, int launch);

/* How many padded positions the program's calls have skipped. */
int64_t rt_program_skipped_positions(const rt_program *program);

#endif
