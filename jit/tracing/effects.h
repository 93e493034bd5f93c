/* The side effects of a traced path: which tensors it mutates, what its outputs alias, and the
 * autograd state that it relied on and leaves behind. */
#ifndef DIMGUARD_JIT_TRACING_EFFECTS_H
#define DIMGUARD_JIT_TRACING_EFFECTS_H

#include "frontend/tensor/history.h"
#include "frontend/tensor/modes.h"
#include "frontend/trace/trace.h"
#include "guards/inputs/signature.h"
#include "runtime/dispatch.h"

/* A tensor that exists before the call. The flattened inputs come first, then the captured
 * tensors. */
typedef struct external_tensor {
    dg_tensor *captured; /* NULL for an input. */
    history_state state;
    bool uses_storage_offsets; /* The model uses offsets in its storage, so it must fill that
                                  storage. */
    bool gets_history;         /* It is mutated, and autograd records that. */
} external_tensor;

typedef enum output_kind {
    OUTPUT_NEW,
    OUTPUT_REPEATED,      /* The output `source` again. */
    OUTPUT_EXTERNAL,      /* The external tensor `source` itself. */
    OUTPUT_EXTERNAL_VIEW, /* A view of the external tensor `source`. */
    OUTPUT_SHARED_VIEW,   /* One of several outputs that view the program's result `source`. */
} output_kind;

typedef struct output_effect {
    output_kind kind;
    int source;
    /* For a view: the index of its offset, which its strides follow, in the result that
     * call_effects' `geometry` names. */
    int geometry;
    bool may_be_copy; /* With inputs in other layouts, eager might have made a copy. */
    bool has_base;    /* Autograd treats it as a view of the source, since it is not detached. */
    bool has_node;    /* Its history is the call's autograd node. */
    bool is_number;
    history_state state;
} output_effect;

typedef struct call_effects {
    int write_count; /* 0, or one for each operand of the program. */
    rt_write *writes;

    int external_count;
    external_tensor *external;
    int output_count;
    output_effect *outputs;
    int geometry; /* The program's int64 result that holds the views' offsets and strides. */

    /* Whether the variant guards the modes and each tensor's autograd state. If not, it serves
     * every call that gives autograd nothing to record or refuse. */
    bool guards_autograd;
    modes mode;
    bool runs_backward;
    bool is_simple;           /* No autograd guards, no writes, and only new outputs. */
    bool is_recorded;         /* Some output or input gets a history. */
    rt_buffer *backward_pass; /* If recorded and compiled: see jit/compile/backward_pass.h. */
} call_effects;

/* What a path keeps of its trace. */
typedef struct traced {
    trace trace;
    call_effects *effects; /* NULL unless the trace ran to its end. */
} traced;

/* Whether autograd has nothing to record or refuse for a tensor in that state, in those modes. */
bool state_bypasses_autograd(modes mode, history_state state);

/* Computes the effects of a finished trace, in the signature's arena. `results` starts with the
 * outputs' values, and this appends the further values that the effects need. `inputs` are
 * flattened. */
call_effects *effects_of_trace(const signature *sig, const trace *finished,
                               dg_tensor *const *inputs, dg_tensors outputs, bool keeps_aliases,
                               ir_node_vec *results);

/* Whether two traces of one signature, with the same graph and captured tensors, have the same
 * effects. */
bool effects_same(const call_effects *a, const call_effects *b);

#endif
