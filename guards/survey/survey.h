/* Traces a model along every path that its declared sizes can take.
 *
 * One trace shows what happens at its example and at all sizes that pass the same guards. The
 * solver then picks a size that no trace accounts for, until there is none. So the verdict does not
 * depend on the example that the user happened to give. */
#ifndef DIMGUARD_GUARDS_SURVEY_SURVEY_H
#define DIMGUARD_GUARDS_SURVEY_SURVEY_H

#include "guards/space/space.h"
#include "ir/graph.h"

typedef struct path {
    guard_vec events;      /* Its guards and requirements in order, in the space's environment. */
    const dg_error *error; /* Why the model refused the example; NULL if the trace is whole. */
    bool failed_last;      /* The cause was its last event, a requirement. */
    const ir_graph *graph; /* Of a whole trace, like the next. */
    const char *const *input_names;
    bool reads_strides;       /* The model has told layouts apart. */
    void *program;            /* What a foreign tracer captured, or replayed. */
    struct traced *traced;    /* The tracer's own. */
    struct path_risks *risks; /* Set by survey_assess, like the next. */
    const struct path_limits *limits;
    VEC(int64_t) example; /* By symbol id. */
} path;

typedef VEC(path *) path_vec;

/* Traces at the space's examples, perhaps adding dims to it. A `bare` trace is not told of the
 * declarations, so it records the conditions that they would decide. */
typedef path *(*path_tracer)(bool bare, void *context);

/* A requirement that the strict bounds may not imply. */
typedef struct hazard {
    guard requirement;
    sym reached; /* All that came before it. */
    sym guards;  /* Only the guards on strict dims among those. */
} hazard;

typedef enum survey_end {
    SURVEY_WHOLE,
    SURVEY_TOO_MANY_PATHS,
    SURVEY_UNDECIDED,
} survey_end;

typedef struct survey {
    space *space;
    path_tracer trace;
    void *context;
    bool has_example; /* The examples are a real call's; otherwise they are only preferred. */
    bool
        is_released; /* From bounds that the call fails, so only those that are left are covered. */
    bool is_final;   /* No variant may be compiled later. */
    int most_paths;

    path_vec paths; /* The whole ones. There is one more than `most_paths` if there are too many. */
    VEC(hazard) hazards;
    const path *refused; /* The latest path that was not whole. */
    survey_end end;
} survey;

/* Fills in the second half. Raises if the call's sizes fail what is required of dims that are not
 * strict, or if the model accepts no size at all. Results are in the scratch arena. */
void survey_run(survey *subject);

/* Why the model refused a path that is not whole, with the sizes. */
dg_error survey_refusal(const survey *subject, const path *refused);

/* Whether the other side of this guard must be traced too. */
bool survey_follows(const survey *subject, const guard *event);

#endif
