#include "frontend/autograd/strided.h"

#include <string.h>

#include <dimguard/ops.h>

#include "frontend/tensor/storage.h"

/* The elements of a contiguous tensor of rank 1, as `like` lies in its own storage. */
static dg_tensor *seen_as(dg_tensor *flat, const dg_tensor *like)
{
    dg_shape sizes = sizes_of(like);
    dg_shape strides = sizes;
    memcpy(strides.sizes, like->layout.strides, sizeof strides.sizes);
    return dg_as_strided(flat, sizes, strides, like->layout.offset);
}

static dg_tensor *flat_copy(dg_tensor *x)
{
    return dg_reshape(x, DG_SHAPE(dg_numel(x)));
}

static dg_tensor *places_of(const dg_tensor *tensor)
{
    return flat_copy(seen_as(dg_arange(0, tensor->storage->length, 1), tensor));
}

/* The gradient of the whole storage, given that of one tensor in it. */
static dg_tensor *spread(dg_tensor *grad, const dg_tensor *tensor)
{
    dg_tensor *zeros = dg_zeros(DG_SHAPE(tensor->storage->length), dg_dtype_of(grad));
    return dg_scatter_add(zeros, 0, places_of(tensor), flat_copy(grad));
}

dg_tensor *gradient_of_view(dg_tensor *grad, const dg_tensor *source, const dg_tensor *view)
{
    dg_tensor *total = seen_as(spread(grad, view), source);
    if (tensor_fills_storage(source))
        return total;
    /* Elements of the source that lie in one place share its gradient. */
    dg_tensor *ones = dg_ones(DG_SHAPE(dg_numel(source)), dg_dtype_of(grad));
    return dg_div(total, seen_as(spread(ones, source), source));
}

typedef struct view_pair {
    const dg_tensor *base;
    const dg_tensor *view;
} view_pair;

static void keep_pair(grad_node *node, const dg_tensor *base, const dg_tensor *view)
{
    view_pair pair = {grad_node_save(node, base).tensor, grad_node_save(node, view).tensor};
    node->context = ARENA_COPY(&node->arena, view_pair, &pair, 1);
}

static void differentiate_view(const grad_node *node, const grad_step *step)
{
    const view_pair *pair = node->context;
    step->edges[0] = gradient_of_view(step->results[0], pair->base, pair->view);
}

void differentiate_as_view(grad_node *node, const dg_tensor *base, const dg_tensor *view)
{
    keep_pair(node, base, view);
    node->differentiate = differentiate_view;
}

static void differentiate_write(const grad_node *node, const grad_step *step)
{
    const view_pair *pair = node->context;
    dg_tensor *flat = spread(step->results[0], pair->base);
    step->edges[0] = seen_as(flat, pair->view);
    if (!step->is_wanted[1])
        return;
    dg_tensor *zeros = dg_zeros(DG_SHAPE(dg_numel(pair->view)), dg_dtype_of(flat));
    step->edges[1] = seen_as(dg_scatter(flat, 0, places_of(pair->view), zeros), pair->base);
}

void differentiate_as_write(grad_node *node, const dg_tensor *base, const dg_tensor *view)
{
    keep_pair(node, base, view);
    node->differentiate = differentiate_write;
}
