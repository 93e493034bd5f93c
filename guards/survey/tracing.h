/* What the prover needs of a model. It knows nothing of tensors or ops, and sees a model only as
 * the paths that its client traces for it. */
#ifndef DIMGUARD_GUARDS_SURVEY_TRACING_H
#define DIMGUARD_GUARDS_SURVEY_TRACING_H

#include "guards/inputs/signature.h"
#include "guards/survey/survey.h"

/* A program that a foreign tracer has captured, and the guards to record when it is replayed. */
typedef struct replayed_capture {
    void *program;
    guard_vec guards;
    /* By dim, or empty: a number that the facts make it a multiple of. Its size is then spelled
     * `unit * (dim // unit)`, in which padding to that multiple folds away. */
    int_vec units;
} replayed_capture;

/* One trace to make, at the examples of the signature's dims. */
typedef struct trace_task {
    signature *inputs;
    const leaf_vec *leaves;           /* Where elements of integer inputs come from. May be NULL. */
    const struct overlaps *overlaps;  /* What `find_overlaps` gave, or NULL. */
    const replayed_capture *replayed; /* To run in place of the model, or NULL. */
    bool is_bare;                     /* As for a path_tracer. */
    bool skips_long_lists; /* It is told only the range and step of a long list of sizes. */
} trace_task;

typedef struct tracer {
    /* The path is in the scratch arena; trace_env.h makes its environment and its events. */
    path *(*trace)(const trace_task *task, const void *context);
    const void *context;
    bool is_artifact; /* Then `trace` raises. */

    /* The leaves and captured tensors that overlap where a path writes, or NULL if none do. */
    const struct overlaps *(*find_overlaps)(const leaf_vec *leaves, const path_vec *paths);

    /* Whether two whole paths with the same graph also capture and do the same. NULL unless the
     * model is a foreign tracer's, since only captures are merged. */
    bool (*have_same_effects)(const path *a, const path *b);
} tracer;

/* The traces of one survey. */
typedef struct tracing {
    tracer model;
    trace_task task; /* What they share: its first three fields. */
    double seconds;
    int whole_count; /* Of the traces so far, those that the model did not refuse. */
} tracing;

/* A path_tracer whose context is a `tracing`. */
path *tracing_run(bool bare, void *context);

/* The same with the task's `replayed`. */
path *tracing_replay(tracing *job, bool bare, const replayed_capture *replayed);

/* A trace on trial may fail, and has then answered its question, unless the failure is ours. */
static inline bool ends_every_trial(dg_status kind)
{
    return kind == DG_ERROR_MEMORY || kind == DG_ERROR_INTERNAL || kind == DG_ERROR_CANCELLED;
}

#endif
