#include "frontend/onnx/predication.h"

/* Where the trace first gained a way to fail, after so many events and nodes; or NULL. */
static const char *first_way_to_fail(const ir_graph *graph, int event_count, int node_count)
{
    const sym_event_vec *events = sym_events(graph->env);
    for (int i = event_count; i < events->count; i++) {
        if (events->items[i].kind != SYM_GUARD)
            return events->items[i].where;
    }
    for (int id = node_count; id < graph->nodes.count; id++) {
        if (graph->nodes.items[id]->op == IR_CHECK_INDEX)
            return graph->nodes.items[id]->where;
    }
    return NULL;
}

/* Returns where the body refused the example, or NULL. */
static const char *replay_or_fail(const onnx_call *call, const onnx_graph *graph,
                                  dg_tensor *const *inputs, dg_tensor **outputs)
{
    arena *callers = scratch();
    CATCH(frame) {
        if (error_status() != DG_ERROR_SHAPE)
            raise_again();
        return arena_strdup(callers, dg_last_error()->where ? dg_last_error()->where : "unnamed");
    }
    onnx_replay_inner(call, graph, inputs, outputs);
    return NULL;
}

void replay_speculatively(const onnx_call *call, const onnx_graph *graph, dg_tensor *const *inputs,
                          dg_tensor **outputs)
{
    const ir_graph *traced = trace_graph();
    int event_count = sym_events(traced->env)->count;
    int node_count = traced->nodes.count;
    const char *where = replay_or_fail(call, graph, inputs, outputs);
    if (!where)
        where = first_way_to_fail(traced, event_count, node_count);
    if (where)
        refuse(call, "a condition that depends on data, around %s, which can fail,", where);
}

static dg_tensor *padded_to(dg_tensor *x, int axis, sym size)
{
    dg_shape lacking = sizes_of(x);
    lacking.sizes[axis] = sym_sub(size, size_of(x, axis));
    return dg_cat(DG_TENSORS(x, dg_zeros(lacking, x->dtype)), axis);
}

dg_tensor *chosen_by(const onnx_call *call, dg_tensor *condition, dg_tensor *yes, dg_tensor *no)
{
    if (yes->part_count || no->part_count || rank_of(yes) != rank_of(no) || yes->dtype != no->dtype)
        refuse(call, "a condition that depends on data, and sequences or results of two ranks,");
    dg_shape if_yes = sizes_of(yes);
    dg_shape if_no = sizes_of(no);
    int_vec differing = {0};
    for (int axis = 0; axis < if_yes.rank; axis++) {
        if (sym_prove(sym_eq(if_yes.sizes[axis], if_no.sizes[axis])))
            continue;
        VEC_PUSH(scratch(), &differing, axis);
        sym larger = sym_max(if_yes.sizes[axis], if_no.sizes[axis]);
        yes = padded_to(yes, axis, larger);
        no = padded_to(no, axis, larger);
    }
    dg_tensor *result = dg_where(condition, yes, no);
    sym taken = differing.count ? int_in(condition) : sym_const(0);
    for (int i = 0; i < differing.count; i++) {
        int axis = differing.items[i];
        result =
            dg_narrow(result, axis, 0, sym_select(taken, if_yes.sizes[axis], if_no.sizes[axis]));
    }
    return result;
}
