/* Runs a model on the fake tensors that a plan describes. */
#ifndef DIMGUARD_JIT_PROVE_TRACING_H
#define DIMGUARD_JIT_PROVE_TRACING_H

#include "frontend/trace/trace.h"
#include "guards/survey.h"
#include "jit/prove/effects.h"

typedef struct traced {
    trace trace;
    call_effects *effects; /* NULL unless the trace is whole. */
} traced;

typedef struct tracing {
    const dg_model *model;
    plan *plan;
    const leaf_vec *leaves; /* Where elements of integer inputs come from. May be NULL. */
    bool notes_ops;
    double seconds; /* Of all its traces. */
    overlap_vec overlaps;
    int whole_count; /* Of the traces so far, those that the model did not refuse. */
    /* By dim, or empty: a number that the facts make it a multiple of. Its size is then spelled
     * `unit * (dim // unit)`, in which padding to that multiple folds away. */
    int_vec units;
} tracing;

/* A trace on trial may fail, and has then answered its question, unless the failure is ours. */
static inline bool ends_every_trial(dg_status kind)
{
    return kind == DG_ERROR_MEMORY || kind == DG_ERROR_INTERNAL || kind == DG_ERROR_CANCELLED;
}

/* The condition in a trace's environment, whose symbols are the plan's dims by name. */
sym tracing_import(sym_env *env, sym condition);

/* A path_tracer whose context is a `tracing`. The path is in the scratch arena, and its events are
 * the plan's. */
path *tracing_run(bool bare, void *context);

#endif
