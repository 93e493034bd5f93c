/* Merges batches that share a right operand into the rows of one product, which reads it once. */
#include "codegen/kernel/kernel.h"

/* The operand under an inline view or conversion, or NULL. */
static const fused_node *next_in_view_chain(const fused_node *node)
{
    if (!node->is_live || node->storage != STORAGE_NONE)
        return NULL;
    return fused_is_view(node) ? node->operands[0] : fused_converted_view(node);
}

/* The size of the last axis that a view in the chain broadcasts, or 1. */
static int64_t guess_group(const fused_node *node)
{
    for (; next_in_view_chain(node); node = next_in_view_chain(node))
        for (int axis = node->shape.rank - 1; node->op == IR_VIEW && axis >= 0; axis--)
            if (node->ir->view->axes[axis] < 0 && sym_is_const(node->shape.sizes[axis]) &&
                node->shape.sizes[axis].value > 1)
                return node->shape.sizes[axis].value;
    return 1;
}

/* Whether each operand of the node, other than its view, is a broadcast scalar. */
static bool is_evenly_converted(const fused_node *node)
{
    const fused_node *view = fused_converted_view(node);
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i] != view &&
            !node_is_broadcast_along(node->operands[i]->ir, 0, node->shape.rank))
            return false;
    return true;
}

static bool repeats_in_groups(sym_env *env, const fused_node *product, int64_t group)
{
    const fused_node *node = product->operands[1];
    int batch_rank = node->shape.rank - 2;
    sym batches = shape_product(&product->shape, 0, batch_rank);
    if (sym_known_divisor(batches) % group != 0 || shape_is_empty(&node->shape))
        return false;
    sym member = position_new_index(env, "member", sym_const(group));
    sym first =
        sym_scale(position_new_index(env, "group", sym_div(batches, sym_const(group))), group);
    position pos = position_of_any(env, &node->shape);
    position_unflatten(&pos, &product->shape, 0, batch_rank, sym_add(first, member));
    for (; next_in_view_chain(node) && (fused_is_view(node) || is_evenly_converted(node));
         node = next_in_view_chain(node))
        if (fused_is_view(node))
            pos = position_in_source(node, &pos);
    return !sym_uses(position_flatten(&pos, &node->shape, 0, node->shape.rank),
                     sym_as_symbol(member));
}

int64_t kernel_find_group(const kernel_ir *kernel)
{
    int64_t group = 0;
    for (int i = 0; group != 1 && i < kernel->source->stages.count; i++) {
        const fused_node *product = kernel->source->stages.items[i]->node->product;
        if (!product)
            continue;
        group = group ? group : guess_group(product->operands[1]);
        if (group > 1 && !repeats_in_groups(kernel->env, product, group))
            group = 1;
    }
    return group;
}
