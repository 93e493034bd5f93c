/* A trace's state, and which trace is active on this thread. Like the modes, that decides what a
 * new tensor is. frontend/trace/ has what is done with a trace. */
#ifndef DIMGUARD_FRONTEND_TENSOR_ACTIVE_TRACE_H
#define DIMGUARD_FRONTEND_TENSOR_ACTIVE_TRACE_H

#include "base/text.h"
#include "frontend/tensor/tensor.h"
#include "ir/elements.h"

/* Fake mode keeps constants no larger than this, which shape computations may need. */
#define FAKE_MOST_KNOWN_ELEMENTS 4096

typedef VEC(dg_tensor *) tensor_vec;

typedef struct stand_in {
    dg_tensor *real;
    dg_tensor *fake;
} stand_in;

typedef VEC(stand_in) stand_in_vec;

/* A real tensor that the model made while it was traced. */
typedef struct local_tensor {
    dg_tensor *real;
    const dg_tensor *fake;
    const void *first_data;
} local_tensor;

/* A result of an op that gives a view or a copy, as the strides allow. */
typedef struct view_or_copy {
    const tensor_storage *storages[2]; /* The source's and the result's, */
    int64_t versions[2];               /* and their versions then. */
    bool is_doubtful;
} view_or_copy;

typedef struct trace {
    arena *owner; /* Keeps alive the tensors below. */
    ir_graph *graph;
    ir_element_rules rules;
    text *ops; /* Receives a line for each op; may be NULL. */

    /* For fake mode, whose graph is never compiled. Its tensors hold the keeper. */
    rt_buffer *keeper;
    bool refuse_real;
    bool give_placeholders;

    int_vec settled_views; /* The places in `views` whose ops must branch. */
    VEC(view_or_copy) views;
    bool unsettled_views; /* It must be traced again, with more of them settled. */

    /* The graph's last inputs, in order: each is the whole storage of some captured tensors. */
    stand_in_vec captures;
    stand_in_vec captured_tensors;
    VEC(local_tensor) locals;

    /* What the model has relied on. */
    bool reads_strides;
    bool reads_autograd;
    bool runs_backward;

    struct trace *outer;
    map stand_ins; /* By real tensor, and by real storage. */
    map numbers;
    map flags; /* The symbol of each node that a branch has read. */
    tensor_vec fakes;
} trace;

/* Makes the trace, whose owner and graph are set, this thread's active one until `until` is
 * cleared. Unless it has a keeper, its fake tensors then become poison. */
void trace_activate(arena *until, trace *tracing);

/* The active trace, or NULL. */
trace *trace_active(void);

/* The active trace's graph, or NULL. */
ir_graph *trace_graph(void);

/* Whether a model is being traced for a compiled function. */
bool trace_is_compiling(void);

/* Makes a new tensor fake. */
void trace_give_value(dg_tensor *tensor, ir_node *value);

#endif
