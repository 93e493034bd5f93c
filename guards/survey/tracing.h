/* The prover's interface to a model. The prover knows nothing of tensors or ops, and sees a model
 * only as the paths that a callback traces for it. */
#ifndef DIMGUARD_GUARDS_SURVEY_TRACING_H
#define DIMGUARD_GUARDS_SURVEY_TRACING_H

#include "guards/inputs/signature.h"
#include "guards/survey/survey.h"

/* A program that a foreign tracer has captured, and the guards to record when it is interpreted. */
typedef struct reused_capture {
    void *program;
    guard_vec guards;
    /* By dim, or empty: a number that the dim is known to be a multiple of. Its size is then
     * written `divisor * (dim // divisor)`, so that padding to that multiple folds away. */
    int_vec divisors;
} reused_capture;

/* One trace to make, at the examples of the signature's dims. */
typedef struct trace_task {
    signature *inputs;
    const leaf_vec *leaves;          /* Where elements of integer inputs come from. May be NULL. */
    const struct overlaps *overlaps; /* What `find_overlaps` gave, or NULL. */
    const reused_capture *capture;   /* To run in place of the model, or NULL. */
    bool is_bare;                    /* As for a path_tracer. */
    bool skips_long_lists;           /* For a long list of sizes, assume only its range and step. */
} trace_task;

typedef struct tracer {
    /* Returns a path in the scratch arena. trace_env.h provides its environment and its predicates.
     */
    path *(*trace)(const trace_task *task, const void *context);
    const void *context;
    bool is_artifact; /* An artifact cannot be traced, so `trace` raises an error. */

    /* The leaves and captured tensors that overlap where a path writes, or NULL if none do. */
    const struct overlaps *(*find_overlaps)(const leaf_vec *leaves, const path_vec *paths);

    /* Whether two complete paths with the same graph also have the same captured tensors and
     * effects. NULL unless the model comes from a foreign tracer, since only captures are
     * merged. */
    bool (*have_same_effects)(const path *a, const path *b);
} tracer;

/* The traces of one survey. */
typedef struct tracing {
    tracer model;
    trace_task task;    /* All the traces share its `inputs`, `leaves` and `overlaps`. */
    double seconds;     /* The time spent tracing so far. */
    int complete_count; /* How many traces so far were complete. */
} tracing;

/* A path_tracer whose context is a `tracing`. */
path *tracing_run(bool bare, void *context);

/* Makes one trace, and adds it to the job's totals. Interprets `capture` in place of the model,
 * unless that is NULL. */
path *tracing_interpret(tracing *job, bool bare, const reused_capture *capture);

/* Whether an error must propagate out of a speculative trace. Any other error just means that the
 * attempt failed. */
static inline bool must_propagate_error(dg_status kind)
{
    return kind == DG_ERROR_MEMORY || kind == DG_ERROR_INTERNAL || kind == DG_ERROR_CANCELLED;
}

#endif
