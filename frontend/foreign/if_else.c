/* A data-dependent branch in a captured model, which is decided at run time. */
#include <dimguard/foreign.h>

#include "base/error.h"
#include "frontend/ops/control/region.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/trace.h"

typedef struct side {
    dg_side_fn interpret;
    bool is_then_branch;
    int output_count;
    void *user;
} side;

static void trace_side(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)iteration;
    const side *self = context;
    if (!self->interpret(self->is_then_branch, inputs, outputs, self->user))
        raise_error(DG_ERROR_ARGUMENT, "the tracer could not interpret a side of its branch");
    for (int i = 0; i < self->output_count; i++) {
        tensor_expect_single(outputs[i]);
        outputs[i] = trace_admit(outputs[i]);
    }
}

dg_status dg_if_else_at(const char *where, dg_tensor *flag, dg_tensor *const *inputs,
                        int input_count, dg_side_fn interpret, void *user, dg_tensor **outputs,
                        int output_count)
{
    CATCH(frame)
        return scope_note_error();
    frame.where = where;
    EXPECT_NOT_NULL(interpret);
    if (input_count < 0 || output_count < 0 || (input_count && !inputs) ||
        (output_count && !outputs))
        raise_error(DG_ERROR_ARGUMENT,
                    "the inputs and outputs of a branch must match their counts");
    dg_tensor **admitted = ARENA_ARRAY(scratch(), dg_tensor *, input_count);
    for (int i = 0; i < input_count; i++) {
        tensor_expect_single(inputs[i]);
        admitted[i] = trace_admit(inputs[i]);
    }
    side sides[] = {{interpret, true, output_count, user}, {interpret, false, output_count, user}};
    region_body bodies[] = {{trace_side, &sides[0], {input_count, admitted}, output_count},
                            {trace_side, &sides[1], {input_count, admitted}, output_count}};
    tensor_expect_single(flag);
    region_branch_unguarded(trace_admit(flag), bodies, outputs);
    return DG_OK;
}
