/* The reference counts of tensors and of the nodes of their histories, which own each other. */
#include "base/error.h"
#include "base/memory.h"
#include "frontend/tensor/history.h"

static const dg_error no_memory = {.kind = DG_ERROR_MEMORY, .message = "out of memory"};
dg_tensor tensor_no_memory = {.poison = &no_memory};

dg_tensor *tensor_retain(dg_tensor *tensor)
{
    if (tensor)
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    return tensor;
}

static bool decrement_reaches_zero(atomic_int *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

void tensor_release(dg_tensor *tensor)
{
    if (!tensor || tensor == &tensor_no_memory || !decrement_reaches_zero(&tensor->references))
        return;
    grad_node_release(tensor->history.edge.node);
    tensor_release(tensor->history.base);
    if (tensor->storage && decrement_reaches_zero(&tensor->storage->references)) {
        rt_buffer_release(tensor->storage->buffer);
        memory_free(tensor->storage);
    }
    for (int i = 0; i < tensor->part_count; i++)
        tensor_release(tensor->parts[i].tensor);
    arena_clear(&tensor->metadata_arena);
    memory_free(tensor);
}

dg_tensor *dg_keep(dg_tensor *tensor)
{
    if (tensor)
        atomic_fetch_add_explicit(&tensor->keep_count, 1, memory_order_relaxed);
    return tensor_retain(tensor);
}

void dg_release(dg_tensor *tensor)
{
    if (!tensor)
        return;
    if (atomic_fetch_sub_explicit(&tensor->keep_count, 1, memory_order_relaxed) > 0) {
        tensor_release(tensor);
        return;
    }
    atomic_fetch_add_explicit(&tensor->keep_count, 1, memory_order_relaxed);
    dg_set_last_error(DG_ERROR_ARGUMENT, "dg_release was given a tensor that no dg_keep holds");
}

static void release_deferred(void *tensor)
{
    tensor_release(tensor);
}

void tensor_defer(arena *owner, dg_tensor *tensor)
{
    arena_defer(owner, release_deferred, tensor);
}

grad_node *grad_node_retain(grad_node *node)
{
    if (node)
        atomic_fetch_add_explicit(&node->references, 1, memory_order_relaxed);
    return node;
}

static void release_into(grad_node *node, grad_node **free_list)
{
    if (node && decrement_reaches_zero(&node->references)) {
        node->next_to_free = *free_list;
        *free_list = node;
    }
}

/* Iterative, since a history may be too long for the stack. */
void grad_node_release(grad_node *node)
{
    grad_node *free_list = NULL;
    release_into(node, &free_list);
    while (free_list) {
        grad_node *freed = free_list;
        free_list = freed->next_to_free;
        for (int i = 0; i < freed->edge_count; i++)
            release_into(freed->edges[i].node, &free_list);
        tensor_release(freed->grad);
        arena_clear(&freed->arena);
        memory_free(freed);
    }
}
