#include "frontend/trace/trace.h"

#include "base/error.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/capture.h"
#include "frontend/trace/fake_mode.h"
#include "ir/build.h"

static const dg_error escaped = {
    .kind = DG_ERROR_FOREIGN_FAKE,
    .message = "a fake tensor is used after the trace that made it has ended",
};

static _Thread_local trace *active;

static void deactivate(void *resource)
{
    trace *ended = resource;
    for (int i = 0; i < ended->fakes.count; i++) {
        dg_tensor *fake = ended->fakes.items[i];
        fake->poison = &escaped;
        fake->value = NULL;
        tensor_release(fake);
    }
    ended->fakes.count = 0;
    active = ended->outer;
}

void trace_activate(arena *until, trace *tracing)
{
    tracing->outer = active;
    arena_defer(until, deactivate, tracing);
    active = tracing;
}

trace *trace_active(void)
{
    return active;
}

bool trace_is_compiling(void)
{
    return active && !active->keeper;
}

ir_graph *trace_graph(void)
{
    return active ? active->graph : NULL;
}

void trace_give_value(dg_tensor *tensor, ir_node *value)
{
    ENSURE(active && value->graph == active->graph);
    sym count = active->keeper ? shape_numel(&value->shape) : sym_const(0);
    if (value->origin == IR_FROM_CONSTANTS && count.value > FAKE_MOST_KNOWN_ELEMENTS)
        value = ir_input(active->graph, value->dtype, &value->shape);
    if (!active->keeper) {
        VEC_PUSH(active->owner, &active->fakes, tensor);
        tensor_retain(tensor);
    }
    tensor->value = value;
    tensor->value_version = tensor->storage->version;
}

dg_tensor *trace_admit(dg_tensor *tensor)
{
    tensor_expect_single(tensor);
    fake_mode_join(tensor);
    if (tensor->value || !active)
        return tensor;
    if (active->refuse_real && !tensor->is_number &&
        !(modes_now().in_op && tensor->storage->frozen))
        raise_error(DG_ERROR_REAL_IN_FAKE_MODE,
                    "this fake mode refuses real tensors; convert this one with dg_to_fake");
    if (!active->keeper)
        tensor_expect_plain(tensor);
    return capture_tensor(active, tensor);
}

ir_node *trace_value(dg_tensor *tensor)
{
    ENSURE(active);
    return fake_value(tensor->value ? tensor : trace_admit(tensor));
}

static void note_tensors(text *out, dg_tensor *const *tensors, int count, bool with_types)
{
    arena *owner = active->graph->arena;
    for (int i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (!tensors[i]) {
            text_add(out, "None");
            continue;
        }
        bool with_type = with_types || !tensors[i]->value;
        if (tensors[i]->value) {
            void **name = map_at_pointer(owner, &active->numbers, tensors[i]);
            with_type = with_type || !*name;
            if (!*name)
                *name = arena_format(owner, "t%zu", active->numbers.count - 1);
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
    if (!active || !active->ops)
        return;
    text call = {.owner = scratch()};
    note_tensors(&call, operands, operand_count, false);
    note_tensors(active->ops, results, result_count, true);
    text_format(active->ops, " = %s(%s)  # %s\n", name, text_string(&call),
                current_where() ? current_where() : "");
}
