/* Path exploration: traces a model along every path that its declared sizes can take.
 *
 * One trace shows what happens at its example and at all sizes that pass the same guards. The
 * solver then picks a size that no trace covers, until there is none. So the verdict does not
 * depend on the example that the user happened to give. */
#ifndef DIMGUARD_GUARDS_SURVEY_SURVEY_H
#define DIMGUARD_GUARDS_SURVEY_SURVEY_H

#include "guards/space/space.h"
#include "ir/graph.h"

typedef struct path {
    guard_vec predicates;  /* The path condition: guards and requirements, in order. */
    const dg_error *error; /* Why the model refused the example; NULL if the trace is complete. */
    bool failed_last;      /* The refusal was caused by the last predicate, a requirement. */
    const ir_graph *graph; /* This and `input_names` are set for a complete trace. */
    const char *const *input_names;
    bool reads_strides;       /* The model's behaviour depends on an input's strides. */
    void *program;            /* What a foreign tracer captured or interpreted. */
    struct traced *traced;    /* Private to the tracer. */
    struct path_risks *risks; /* This and `limits` are set by survey_assess_risks. */
    const struct path_limits *limits;
    VEC(int64_t) example; /* The sizes that it was traced at, by symbol id. */
} path;

typedef VEC(path *) path_vec;

/* Traces at the space's examples, and may add dims to the space. A `bare` trace does not assume the
 * declarations, so it also records the conditions that they would decide. */
typedef path *(*path_tracer)(bool bare, void *context);

/* A requirement that the strict bounds may not imply. */
typedef struct hazard {
    guard requirement;
    sym reached; /* The conjunction of all earlier predicates. */
    sym guards;  /* The conjunction of the earlier guards on strict dims. */
} hazard;

typedef enum survey_end {
    SURVEY_COMPLETE,
    SURVEY_TOO_MANY_PATHS,
    SURVEY_UNDECIDED, /* The solver gave up, or the model refused too many sizes. */
} survey_end;

typedef struct survey {
    space *space;
    path_tracer trace;
    void *context;
    bool has_example; /* The examples are a real call's; otherwise they are only preferred. */
    /* The declarations that the call fails were dropped; cover only the bounds that remain. */
    bool has_dropped_declarations;
    bool is_final; /* No variant may be compiled later. */
    int max_paths;

    path_vec paths; /* The complete paths. With SURVEY_TOO_MANY_PATHS there are `max_paths` + 1. */
    VEC(hazard) hazards;
    const path *refused; /* The latest path that the model refused. */
    survey_end end;
} survey;

/* Fills in the fields from `paths` on. Raises an error if the call's sizes fail a requirement on
 * non-strict dims, or if the model accepts no size at all. Results are in the scratch arena. */
void survey_run(survey *surveyed);

/* The error for a refused path, with the sizes in its message. */
dg_error survey_refusal(const survey *surveyed, const path *refused);

/* Whether the other side of this guard must be traced too. */
bool survey_follows(const survey *surveyed, const guard *predicate);

#endif
