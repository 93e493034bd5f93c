#include "frontend/tensor/history.h"

#include <inttypes.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"
#include "frontend/tensor/modes.h"

static atomic_llong next_sequence;

static void release_deferred(void *node)
{
    grad_node_release(node);
}

static grad_node *node_with_edges(const char *name, const grad_edge *edges, int edge_count,
                                  int result_count)
{
    grad_node *node = memory_alloc(sizeof *node);
    node->references = 1;
    arena_defer(scratch(), release_deferred, node);
    node->sequence = atomic_fetch_add(&next_sequence, 1);
    node->name = arena_strdup(&node->arena, name);
    node->where = arena_strdup(&node->arena, current_where());
    node->result_count = result_count;
    node->edges = ARENA_COPY(&node->arena, grad_edge, edges, edge_count);
    for (; node->edge_count < edge_count; node->edge_count++)
        grad_node_retain(node->edges[node->edge_count].node);
    return node;
}

grad_node *grad_node_new(const char *name, dg_tensors operands, int result_count)
{
    grad_edge *edges = ARENA_ARRAY(scratch(), grad_edge, operands.count);
    for (int i = 0; i < operands.count; i++) {
        if (operands.items[i])
            edges[i] = history_edge(operands.items[i]);
    }
    return node_with_edges(name, edges, operands.count, result_count);
}

saved_tensor grad_node_save(grad_node *node, const dg_tensor *tensor)
{
    dg_tensor *alias = tensor_new_alias(tensor);
    tensor_defer(&node->arena, tensor_retain(alias));
    return (saved_tensor){alias, tensor->storage->version};
}

dg_tensor *grad_node_unpack(const grad_node *node, saved_tensor saved)
{
    int64_t changes = saved.tensor->storage->version - saved.version;
    if (changes != 0)
        raise_at(node->where, DG_ERROR_SAVED_CHANGED,
                 "the gradient of %s needs a %s tensor of sizes %s that has had %" PRId64
                 " in-place change%s since; change a clone, or change it after the backward pass",
                 node->name, dg_dtype_name(saved.tensor->dtype), shape_text(&saved.tensor->shape),
                 changes, changes == 1 ? "" : "s");
    return saved.tensor;
}

bool history_is_tracked(const dg_tensor *tensor)
{
    const tensor_history *autograd = &tensor->history;
    return !tensor->storage->is_inference &&
           (autograd->requires_grad || (autograd->base && autograd->base->history.requires_grad));
}

bool history_should_record(dg_tensors operands)
{
    for (int i = 0; modes_grad_enabled() && i < operands.count; i++) {
        if (operands.items[i] && history_is_tracked(operands.items[i]))
            return true;
    }
    return false;
}

void history_set(dg_tensor *tensor, grad_node *node, int result)
{
    grad_node *earlier = tensor->history.edge.node;
    tensor->history.edge = history_edge_to(grad_node_retain(node), result, tensor);
    tensor->history.requires_grad = node != NULL;
    tensor->history.version = tensor->storage->version;
    grad_node_release(earlier);
}

/* Whether the tensor is a view whose storage has been written since its edge was made. */
static bool is_stale(const dg_tensor *tensor)
{
    const tensor_history *autograd = &tensor->history;
    return (autograd->base || autograd->creation != DG_CREATION_DEFAULT) &&
           history_is_tracked(tensor) && autograd->version != tensor->storage->version;
}

static bool needs_edge_rebuild(const dg_tensor *tensor)
{
    return is_stale(tensor) && tensor->history.creation == DG_CREATION_DEFAULT;
}

bool history_is_leaf(const dg_tensor *tensor)
{
    const grad_node *node = tensor->history.edge.node;
    return (!node || node->is_leaf) && !needs_edge_rebuild(tensor);
}

static void save_view_pair(grad_node *node, const dg_tensor *base, const dg_tensor *view)
{
    view_pair pair = {grad_node_save(node, base).tensor, grad_node_save(node, view).tensor};
    node->context = ARENA_COPY(&node->arena, view_pair, &pair, 1);
}

grad_edge history_edge(dg_tensor *tensor)
{
    /* Threads that only read a view may all try to rebuild its edge at once. */
    static pthread_mutex_t rebuild_lock = PTHREAD_MUTEX_INITIALIZER;
    tensor_history *autograd = &tensor->history;
    if (!autograd->base && autograd->creation == DG_CREATION_DEFAULT)
        return autograd->edge;
    CATCH(frame)
        raise_again();
    mutex_hold(scratch(), &rebuild_lock);
    if (!is_stale(tensor))
        return autograd->edge;
    bool in_inference = autograd->creation == DG_CREATION_INFERENCE_MODE;
    if (autograd->creation != DG_CREATION_DEFAULT)
        raise_error(in_inference ? DG_ERROR_INFERENCE_VIEW_STALE : DG_ERROR_NO_GRAD_VIEW_STALE,
                    "this view was made %s and its base has since changed in place, so autograd "
                    "cannot place it; take the view again with grad on",
                    in_inference ? "in inference mode" : "with grad off or by a compiled function");
    grad_node *node = node_with_edges("aten::as_strided", &autograd->base->history.edge, 1, 1);
    node->kind = GRAD_VIEW;
    save_view_pair(node, autograd->base, tensor);
    history_set(tensor, node, 0);
    return autograd->edge;
}

void history_note_view(dg_tensor *view, dg_tensor *parent)
{
    tensor_history *autograd = &view->history;
    autograd->base = tensor_retain(parent->history.base ? parent->history.base : parent);
    if (parent->storage->is_inference)
        return;
    autograd->version = view->storage->version;
    autograd->creation = parent->history.creation;
    if (modes_now().inference)
        autograd->creation = DG_CREATION_INFERENCE_MODE;
    else if (modes_now().no_grad && autograd->creation == DG_CREATION_DEFAULT)
        autograd->creation = DG_CREATION_NO_GRAD_MODE;
}

void history_note_write(dg_tensor *target, grad_edge value, const char *name)
{
    dg_tensor *base = target->history.base;
    if (!dtype_is_float(target->dtype))
        return;
    grad_edge edges[] = {value, base ? base->history.edge : (grad_edge){0}};
    grad_node *node = node_with_edges(name, edges, base ? 2 : 1, 1);
    node->kind = base ? GRAD_VIEW_WRITE : GRAD_OVERWRITE;
    if (base)
        save_view_pair(node, base, target);
    history_set(base ? base : target, node, 0);
}

history_state history_state_of(const dg_tensor *tensor)
{
    const tensor_history *autograd = &tensor->history;
    if (tensor->storage->is_inference)
        return HISTORY_INFERENCE | (autograd->requires_grad ? HISTORY_REQUIRES_GRAD : 0);
    int state = HISTORY_CREATION * (int)autograd->creation;
    if (!history_is_tracked(tensor))
        return (history_state)state;
    bool needs_rebuild = needs_edge_rebuild(tensor);
    const tensor_history *root = autograd->base ? &autograd->base->history : autograd;
    state |= HISTORY_REQUIRES_GRAD;
    state |= autograd->edge.node || needs_rebuild ? HISTORY_HAS_NODE : 0;
    state |= history_is_leaf(tensor) ? 0 : HISTORY_NOT_LEAF;
    state |= root->is_leaf_or_leaf_view ? HISTORY_LEAF_OR_LEAF_VIEW : 0;
    state |= is_stale(tensor) && !needs_rebuild ? HISTORY_STALE : 0;
    return (history_state)state;
}

void history_set_state(dg_tensor *fake, history_state state)
{
    tensor_history *autograd = &fake->history;
    fake->storage->is_inference = state & HISTORY_INFERENCE;
    if (state & HISTORY_HAS_NODE) {
        grad_node *node = node_with_edges("an op outside the trace", NULL, 0, 1);
        node->is_leaf = !(state & HISTORY_NOT_LEAF);
        node->is_external = true;
        history_set(fake, node, 0);
    }
    autograd->requires_grad = state & HISTORY_REQUIRES_GRAD;
    autograd->is_leaf_or_leaf_view = state & HISTORY_LEAF_OR_LEAF_VIEW;
    autograd->creation = history_creation(state);
    autograd->version = fake->storage->version - ((state & HISTORY_STALE) != 0);
}
