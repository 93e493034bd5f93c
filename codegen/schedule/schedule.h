/* A schedule is data: lists of steps on a kernel's axes, outermost first. A step opens a loop or
 * prepares something, and the rest of its list runs inside. Inside the kernel's list run its
 * stages. Inside a stage's list runs that stage's work at one position, or a microkernel. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_SCHEDULE_H
#define DIMGUARD_CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/kernel/kernel.h"
#include "codegen/lower/lower.h"

typedef enum step_kind {
    /* Each task takes a block of `amount`. The first such step varies fastest from task to task. */
    STEP_PARALLEL,
    STEP_KEY_BLOCKS, /* A loop over blocks of `amount` keys, for the online softmax. */
    STEP_SPLIT,      /* A loop over blocks of `amount`. */
    STEP_LOOP,       /* A loop over each index. */
    STEP_THREADS,    /* The threads form `amount` teams, which take `lanes` indices each in turn. */
    STEP_VECTORIZE,  /* A loop of `lanes` at a time, or `vectors` times that while enough remain. */
    /* The stage's totals (its running reductions) are kept in scratch memory as `dtype`, in rows
     * `amount` apart. The number of rows is rounded up to a multiple of `lanes`. */
    STEP_BUFFER,
    /* The loops inside add to a total of `dtype`. Unless this is inside a vector loop, it has
     * `lanes` parts, which are combined at the end. */
    STEP_ACCUMULATE,
    STEP_PACK, /* `routine` copies the current block of `operand` to scratch memory. */
    /* Skips the keys after the last one that the softmax's mask shows to any of the current rows.
     * That end is rounded up to a multiple of `amount`. The first such step reads the mask, `lanes`
     * at a time. */
    STEP_SKIP,
    /* The stages before this step's compute the image lines that its windows reach, and keep them
     * for the next line. The current rows must be the pixels of one line. */
    STEP_LINES,
    STEP_PREFETCH,    /* Prefetches `array`, or else `operand`, `amount` elements ahead. */
    STEP_WHEN,        /* The rest runs if the condition `amount` holds, and else `otherwise`. */
    STEP_MICROKERNEL, /* `routine` does all of the stage's work on the current blocks. */
} step_kind;

typedef struct schedule_step schedule_step;
typedef struct loop_nest loop_nest;

/* Target-specific code for a STEP_PACK or STEP_MICROKERNEL. */
typedef struct step_routine {
    const char *name;
    void (*emit)(loop_nest *nest, const schedule_step *step);
} step_routine;

/* The host computes `amount` in each call, so it may depend on the sizes. */
struct schedule_step {
    step_kind kind;
    axis_role role; /* Picks one of the stage's axes, unless `axis` is given. */
    sym amount;
    int lanes;
    int vectors;
    dg_dtype dtype;
    int operand;
    const fused_node *array;
    const step_routine *routine;
    const void *config; /* Extra parameters for the routine. */
    sym work; /* For a loop that may run long: elements per iteration. Makes it cancellable. */
    const kernel_axis *axis;
    int stage;
    schedule_step *next;
    schedule_step *otherwise;
};

typedef struct schedule {
    kernel_ir *kernel;
    const codegen_target *target;
    const char *name;
    schedule_step *outer;   /* The kernel's list. */
    schedule_step **stages; /* Each stage's list. */
    int threads;            /* Threads per task. */
    sym condition;          /* Unless it holds, the launch has no tasks. */
    struct schedule *next;  /* A later launch for the same kernel, or NULL. */

    /* The builder's state: where the next step goes, and the stage whose axes it refers to. */
    schedule_step **end;
    int stage;
} schedule;

/* `choose` returns false, and adds nothing, unless the rule suits the kernel. */
typedef struct schedule_rule {
    const char *name;
    bool (*choose)(schedule *sched);
} schedule_rule;

/* Schedules the kernel by the first rule that suits. A rule starts in the kernel's list, on the
 * last stage's axes. */
schedule *schedule_choose(kernel_ir *kernel, const schedule_rule *rules);

/* Adds a launch that runs if the condition holds, for a rule that needs several launches or a
 * choice of them. Returns its schedule, which is `first` itself if that has no steps yet; or NULL
 * if the condition never holds. */
schedule *schedule_launch_if(schedule *first, sym condition);

/* Such as ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = 8). A loop over one index is left out.
 */
#define ADD_STEP(sched, KIND, ...)                                                                 \
    schedule_add(sched, (schedule_step){.kind = STEP_##KIND, __VA_ARGS__})
schedule_step *schedule_add(schedule *sched, schedule_step step);

/* Starts that stage's list, and returns the stage. */
const kernel_stage *schedule_begin_stage(schedule *sched, int stage);

static inline const kernel_stage *schedule_stage(const schedule *sched)
{
    return sched->kernel->stages.items[sched->stage];
}

static inline sym schedule_extent(const schedule *sched, axis_role role)
{
    return stage_extent(schedule_stage(sched), role);
}

/* The largest range of that axis that the kernel's list leaves to a stage. */
sym schedule_max_extent(const schedule *sched, axis_role role);

/* Fuses two axes into one, of which the inner goes `lanes` at a time. Only STEP_THREADS or a
 * routine can loop over the result. */
const kernel_axis *schedule_fuse(schedule *sched, axis_role outer, axis_role inner, int lanes);

/* In the kernel's arena. */
const char *schedule_text(const schedule *sched);

/* `prologue` may be NULL. It adapts the kernel's parameters to how the target launches it. */
lowered_kernel *schedule_apply(const schedule *sched, void (*prologue)(loop_nest *nest));

#endif
