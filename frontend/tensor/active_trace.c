#include "frontend/tensor/active_trace.h"

#include "base/error.h"
#include "ir/build.h"

static const dg_error escaped_fake_error = {
    .kind = DG_ERROR_FOREIGN_FAKE,
    .message = "a fake tensor is used after the trace that made it has ended",
};

static _Thread_local trace *active;

static void deactivate(void *resource)
{
    trace *ended = resource;
    for (int i = 0; i < ended->fakes.count; i++) {
        dg_tensor *fake = ended->fakes.items[i];
        fake->poison = &escaped_fake_error;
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
    return active && !active->keep_alive;
}

ir_graph *trace_graph(void)
{
    return active ? active->graph : NULL;
}

void trace_set_value(dg_tensor *tensor, ir_node *value)
{
    ENSURE(active && value->graph == active->graph);
    /* Fake mode forgets the elements of a large constant. */
    sym count = active->keep_alive ? shape_numel(&value->shape) : sym_const(0);
    if (value->origin == IR_FROM_CONSTANTS && count.value > FAKE_MAX_KNOWN_ELEMENTS)
        value = ir_input(active->graph, value->dtype, &value->shape);
    if (!active->keep_alive) {
        VEC_PUSH(active->owner, &active->fakes, tensor);
        tensor_retain(tensor);
    }
    tensor->value = value;
    tensor->value_version = tensor->storage->version;
}
