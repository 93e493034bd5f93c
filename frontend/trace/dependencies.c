#include "frontend/trace/dependencies.h"

#include "base/error.h"

void trace_note_stride_read(void)
{
    if (trace_active())
        trace_active()->reads_strides = true;
}

void trace_note_storage_read(const dg_tensor *tensor)
{
    if (tensor->value)
        tensor->storage->uses_storage_offsets = true;
    trace_note_stride_read();
}

void trace_note_autograd_use(void)
{
    if (trace_active())
        trace_active()->reads_autograd = true;
}

void trace_note_backward(void)
{
    if (trace_active())
        trace_active()->runs_backward = true;
    trace_note_autograd_use();
}

static bool is_branching_view(const trace *tracing, int index)
{
    for (int i = 0; i < tracing->branching_views.count; i++) {
        if (tracing->branching_views.items[i] == index)
            return true;
    }
    return false;
}

bool trace_next_view_branches(void)
{
    return is_branching_view(trace_active(), trace_active()->views.count);
}

void trace_note_view_or_copy(const dg_tensor *source, const dg_tensor *result, bool may_be_view)
{
    trace *active = trace_active();
    if (trace_is_compiling())
        VEC_PUSH(active->owner, &active->views,
                 (view_or_copy){{source->storage, result->storage},
                                {source->storage->version, result->storage->version},
                                may_be_view});
}

void trace_find_branching_views(trace *ended)
{
    int before = ended->branching_views.count;
    for (int index = 0; index < ended->views.count; index++) {
        const view_or_copy *view = &ended->views.items[index];
        bool is_written = view->storages[0]->version != view->versions[0] ||
                          view->storages[1]->version != view->versions[1];
        ended->reads_strides = ended->reads_strides || is_written;
        if (is_written && view->may_be_view && !is_branching_view(ended, index))
            VEC_PUSH(ended->owner, &ended->branching_views, index);
    }
    ended->needs_retrace = ended->branching_views.count > before;
}
