/* The state of a trace, and this thread's active trace, which decides whether new tensors are real
 * or fake. frontend/trace/ has the operations on a trace. */
#ifndef DIMGUARD_FRONTEND_TENSOR_ACTIVE_TRACE_H
#define DIMGUARD_FRONTEND_TENSOR_ACTIVE_TRACE_H

#include "base/text.h"
#include "frontend/tensor/tensor.h"
#include "ir/elements.h"

/* Fake mode keeps the values of constants with at most this many elements, since shape computations
 * may need them. */
#define FAKE_MAX_KNOWN_ELEMENTS 4096

typedef VEC(dg_tensor *) tensor_vec;

/* A real tensor, and the fake one that replaces it in a trace. */
typedef struct stand_in {
    dg_tensor *real;
    dg_tensor *fake;
} stand_in;

typedef VEC(stand_in) stand_in_vec;

/* A real tensor that the model made while it was traced. */
typedef struct local_tensor {
    dg_tensor *real;
    const dg_tensor *fake;
    const void *initial_data; /* The graph's copy of its data, made when an op first used it. */
} local_tensor;

/* A call of an op such as reshape, which returns a view or a copy depending on the strides. */
typedef struct view_or_copy {
    const tensor_storage *storages[2]; /* The source's and the result's. */
    int64_t versions[2];               /* Their versions just after the call. */
    bool may_be_view;                  /* It gave a copy, but might give a view at other sizes. */
} view_or_copy;

typedef struct trace {
    arena *owner; /* Keeps alive the tensors below. */
    ir_graph *graph;
    ir_element_rules rules;
    map rounded_sizes; /* From a scalar node to its symbol; see `rules.rounded`. */
    text *ops;         /* Receives a line for each op; may be NULL. */

    /* Non-NULL only in fake mode, whose graph is never compiled. Each fake storage retains it,
     * which keeps the shape environment alive. */
    rt_buffer *keep_alive;
    /* These two are from dg_fake_options. */
    bool refuse_real;
    bool give_placeholders;

    int_vec branching_views; /* Indices in `views` of the ops that must branch on view or copy. */
    VEC(view_or_copy) views;
    bool needs_retrace; /* `branching_views` grew, so the model must be traced again. */

    /* The graph's last inputs, in order: each is the whole storage of some captured tensors. */
    stand_in_vec captured_storages;
    stand_in_vec captured_tensors;
    VEC(local_tensor) locals;

    /* What the model has relied on. */
    bool reads_strides;
    bool reads_autograd;
    bool runs_backward;

    struct trace *outer;
    map stand_ins;    /* From each real tensor, and each real storage, to its fake. */
    map tensor_names; /* From a fake tensor to its name in `ops`, such as "t0". */
    map flag_symbols; /* The symbol of each node that a branch has read. */
    tensor_vec fakes; /* The tensors to poison when the trace ends. */
} trace;

/* Makes the trace this thread's active one until `until` is cleared. Its owner and graph must be
 * set. Afterwards its fake tensors become poison, unless it has a `keep_alive`. */
void trace_activate(arena *until, trace *tracing);

/* The active trace, or NULL. */
trace *trace_active(void);

/* The active trace's graph, or NULL. */
ir_graph *trace_graph(void);

/* Whether a model is being traced for a compiled function. */
bool trace_is_compiling(void);

/* Turns a new tensor into a fake one with this value. */
void trace_set_value(dg_tensor *tensor, ir_node *value);

#endif
