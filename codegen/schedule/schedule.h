/* A schedule is data: lists of steps on a kernel's axes, the outermost first. A step opens a loop
 * or prepares something, and the rest of its list runs inside. The kernel's list ends in its
 * stages, and a stage's list in that stage's work at one place, or in a microkernel. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_SCHEDULE_H
#define DIMGUARD_CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/kernel/kernel.h"
#include "codegen/lower/lower.h"

typedef enum step_kind {
    /* A task takes a block of `amount`. Neighbouring tasks differ in the first of these steps. */
    STEP_PARALLEL,
    STEP_STREAM,    /* A loop over blocks of `amount` keys, which carries the kernel's `stream`. */
    STEP_SPLIT,     /* A loop over blocks of `amount`. */
    STEP_LOOP,      /* A loop over each index. */
    STEP_THREADS,   /* The threads form `amount` teams, which take `lanes` indices each in turn. */
    STEP_VECTORIZE, /* A loop of `lanes` at a time, or of `vectors` times that while it can be. */
    /* The stage's totals are kept in scratch memory as `dtype`, in rows `amount` apart. Those are
     * rounded up to a multiple of `lanes`. */
    STEP_BUFFER,
    /* The loops inside add to a total of `dtype`. Unless this is inside a vector loop, it has
     * `lanes` parts, which are combined at the end. */
    STEP_ACCUMULATE,
    STEP_STAGE, /* `routine` copies the current block of `operand` to scratch memory. */
    /* The keys end at the last that the stream's mask shows to any of the current rows, rounded up
     * to `amount`. The first such step reads the mask, `lanes` at a time. */
    STEP_SKIP,
    STEP_PREFETCH,    /* Asks the cache for `array`, or else `operand`, `amount` elements ahead. */
    STEP_WHEN,        /* The rest runs if the condition `amount` holds, and else `otherwise`. */
    STEP_MICROKERNEL, /* `routine` does all of the stage's work on the current blocks. */
} step_kind;

typedef struct schedule_step schedule_step;
typedef struct loop_nest loop_nest;

/* Code that is written for one kind of target. */
typedef struct step_routine {
    const char *name;
    void (*emit)(loop_nest *nest, const schedule_step *step);
} step_routine;

/* Amounts are the host's to compute, so they can suit each call's sizes. */
struct schedule_step {
    step_kind kind;
    axis_role role; /* It picks the axis from the stage's, unless one is given. */
    sym amount;
    int lanes;
    int vectors;
    dg_dtype dtype;
    int operand;
    const fused_node *array;
    const step_routine *routine;
    const void *form; /* What the routine needs to know besides. */
    sym work; /* Of a loop that may run long: the elements of a turn. It can then be cancelled. */
    const kernel_axis *axis;
    int stage;
    schedule_step *next;
    schedule_step *otherwise;
};

typedef struct schedule {
    kernel_ir *kernel;
    const codegen_target *target;
    const char *name;
    schedule_step *outer;
    schedule_step **stages;
    int threads;           /* That run one task together. */
    sym condition;         /* Unless it holds, the launch has no tasks. */
    struct schedule *next; /* A later launch for the same kernel, or NULL. */

    /* Where the next step goes, and the stage whose axes it means. */
    schedule_step **end;
    int stage;
} schedule;

/* It returns false, and adds nothing, unless it suits the kernel. */
typedef struct schedule_rule {
    const char *name;
    bool (*choose)(schedule *plan);
} schedule_rule;

/* By the first rule that suits. Its steps start the kernel's list, on the last stage's axes. */
schedule *schedule_choose(kernel_ir *kernel, const schedule_rule *rules);

/* For a rule whose kernel takes several launches, or one of several. Returns the schedule of the
 * next, which is `first` itself while that has no steps; or NULL if the condition never holds. */
schedule *schedule_launch_if(schedule *first, sym condition);

/* Such as ADD_STEP(plan, VECTORIZE, ROLE_COLUMN, .lanes = 8). A loop over one index is left out. */
#define ADD_STEP(plan, KIND, ...)                                                                  \
    schedule_add(plan, (schedule_step){.kind = STEP_##KIND, __VA_ARGS__})
schedule_step *schedule_add(schedule *plan, schedule_step step);

/* Starts that stage's list, and returns the stage. */
const kernel_stage *schedule_begin_stage(schedule *plan, int stage);

static inline const kernel_stage *schedule_stage(const schedule *plan)
{
    return plan->kernel->stages.items[plan->stage];
}

static inline sym schedule_extent(const schedule *plan, axis_role role)
{
    return stage_extent(schedule_stage(plan), role);
}

/* The most of that axis that the kernel's list leaves to a stage. */
sym schedule_most(const schedule *plan, axis_role role);

/* One axis for two, of which the inner goes `lanes` at a time. Only STEP_THREADS can loop over it.
 */
const kernel_axis *schedule_fuse(schedule *plan, axis_role outer, axis_role inner, int lanes);

/* In the kernel's arena. */
const char *schedule_text(const schedule *plan);

/* `prologue` may be NULL. It adapts the kernel's parameters to how the target launches it. */
lowered_kernel *schedule_apply(const schedule *plan, void (*prologue)(lowering *lower));

#endif
