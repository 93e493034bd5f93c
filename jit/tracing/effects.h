/* What a traced path does to tensors beyond giving values: what it writes, what its outputs alias,
 * and the state of autograd that it relied on and leaves behind. */
#ifndef DIMGUARD_JIT_TRACING_EFFECTS_H
#define DIMGUARD_JIT_TRACING_EFFECTS_H

#include "frontend/tensor/history.h"
#include "frontend/tensor/modes.h"
#include "frontend/trace/trace.h"
#include "guards/inputs/signature.h"
#include "runtime/dispatch.h"

/* A tensor from outside: an input's, by form, and then each that was captured. */
typedef struct outside_tensor {
    dg_tensor *captured; /* NULL for an input's. */
    history_state state;
    bool is_read_whole;
    bool is_given_history; /* It is written, in a way that autograd follows. */
} outside_tensor;

typedef enum output_kind {
    OUTPUT_NEW,
    OUTPUT_REPEATED,     /* The output `source` again. */
    OUTPUT_OUTSIDE,      /* The outside tensor `source` itself. */
    OUTPUT_OUTSIDE_VIEW, /* A view of it. */
    OUTPUT_SHARED_VIEW,  /* A view of the program's result `source`, as other outputs are. */
} output_kind;

typedef struct output_effect {
    output_kind kind;
    int source;
    int geometry; /* A view's place in the result `geometry`: its offset, and then its strides. */
    bool may_be_copy; /* With inputs in other layouts, eager might have made a copy. */
    bool has_base;    /* Autograd takes it to be a view of the source, as it is not detached. */
    bool has_node;
    bool is_number;
    history_state state;
} output_effect;

typedef struct call_effects {
    int write_count; /* 0, or one for each operand of the program. */
    rt_write *writes;

    int outside_count;
    outside_tensor *outside;
    int output_count;
    output_effect *outputs;
    int geometry; /* The program's int64 result that says where views lie. */

    /* Unless it is exact, it serves every call that gives autograd nothing to record or refuse. */
    bool is_exact;
    modes mode;
    bool runs_backward;
    bool is_simple;   /* Not exact, with no writes and only new outputs. */
    bool is_recorded; /* Some output or input gets a history. */
    rt_buffer
        *backward_pass; /* Then: of jit/compile/backward_pass.h, once the variant is compiled. */
} call_effects;

/* What a path keeps of its trace. */
typedef struct traced {
    trace trace;
    call_effects *effects; /* NULL unless the trace is whole. */
} traced;

/* Whether autograd has nothing to record or refuse for a tensor in that state, in those modes. */
bool effects_are_plain(modes mode, history_state state);

/* Describes a trace whose model has run, in the signature's arena, and adds the further results
 * that the effects need to `results`, which starts with the outputs' values. `inputs` are by form.
 */
call_effects *effects_of_trace(const signature *subject, const trace *ended,
                               dg_tensor *const *inputs, dg_tensors outputs, bool keeps_aliases,
                               ir_node_vec *results);

/* Whether two traces of one signature, with the same graph and captures, have the same effects. */
bool effects_same(const call_effects *a, const call_effects *b);

#endif
