#include "frontend/trace/trace.h"

#include "base/error.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/captured_tensors.h"
#include "frontend/trace/fake_mode.h"

dg_tensor *trace_admit(dg_tensor *tensor)
{
    tensor_expect_single(tensor);
    fake_mode_join(tensor);
    trace *active = trace_active();
    if (tensor->value || !active)
        return tensor;
    if (active->refuse_real && !tensor->is_number &&
        !(modes_now().in_op && tensor->storage->frozen))
        raise_error(DG_ERROR_REAL_IN_FAKE_MODE,
                    "this fake mode refuses real tensors; convert this one with dg_to_fake");
    return capture_tensor(active, tensor);
}

sym size_expect_valid(dg_int size)
{
    size_expect_no_poison(size);
    if (size.expr && (!trace_graph() || size.expr->env != trace_graph()->env))
        raise_error(DG_ERROR_FOREIGN_FAKE,
                    "a symbolic size is used outside the trace that made it, "
                    "or outside a fake mode with its shape environment");
    if (size.expr)
        fake_mode_lock();
    return size;
}

ir_node *trace_value(dg_tensor *tensor)
{
    ENSURE(trace_active());
    return fake_value(tensor->value ? tensor : trace_admit(tensor));
}

static void note_tensors(text *out, dg_tensor *const *tensors, int count, bool with_types)
{
    trace *active = trace_active();
    arena *owner = active->graph->arena;
    for (int i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (!tensors[i]) {
            text_add(out, "None");
            continue;
        }
        bool with_type = with_types || !tensors[i]->value;
        if (tensors[i]->value) {
            void **name = map_at_pointer(owner, &active->tensor_names, tensors[i]);
            with_type = with_type || !*name;
            if (!*name)
                *name = arena_format(owner, "t%zu", active->tensor_names.count - 1);
            text_format(out, "%s%s", (const char *)*name, with_type ? ": " : "");
        }
        if (with_type)
            text_format(out, "%s%s", dg_dtype_name(tensors[i]->dtype),
                        shape_text(&tensors[i]->shape));
    }
}

void trace_note_op(const char *name, dg_tensor *const *operands, int operand_count,
                   dg_tensor *const *results, int result_count)
{
    const trace *active = trace_active();
    if (!active || !active->ops)
        return;
    text call = {.owner = scratch()};
    note_tensors(&call, operands, operand_count, false);
    note_tensors(active->ops, results, result_count, true);
    text_format(active->ops, " = %s(%s)  # %s\n", name, text_string(&call),
                current_where() ? current_where() : "");
}
