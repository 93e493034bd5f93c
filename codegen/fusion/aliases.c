/* In-place updates: finds the results that can overwrite a dead value. */
#include "codegen/fusion/fusion.h"

static bool can_overwrite(const fused_node *node, const fused_node *old)
{
    return old->storage == STORAGE_LOCAL && old->dtype == node->dtype &&
           shape_same(&old->shape, &node->shape);
}

/* A local value that the stage is the last to read, and reads only in place. */
static const fused_node *find_dead_local(const fused_graph *fused, const fused_stage *stage)
{
    const fused_node *node = stage->node;
    if (stage->kind != STAGE_MAP || node->storage != STORAGE_LOCAL)
        return NULL;
    if (node->product)
        return can_overwrite(node, node->product) ? node->product : NULL;
    fused_read_vec reads = fused_stage_reads(fused->arena, stage, stage->kernel->rows);
    for (int i = 0; i < reads.count; i++) {
        const fused_node *old = reads.items[i].node;
        if (can_overwrite(node, old) && old->readers.items[0] == stage &&
            fused_reads_in_place(fused->arena, stage, old))
            return old;
    }
    return NULL;
}

/* Whether the stage copies a scatter's base, which no later kernel reads. */
static bool copies_dead_base(const fused_stage *stage)
{
    if (stage->kind != STAGE_MAP || stage->node->op != IR_SCATTER)
        return false;
    const fused_node *base = stage->node->operands[0];
    for (int i = 0; i < base->readers.count; i++)
        if (base->readers.items[i]->kernel->position > stage->kernel->position)
            return false;
    return base->storage == STORAGE_WORKSPACE &&
           shape_same(&base->ir->shape, &stage->node->ir->shape);
}

void fusion_find_aliases(fused_graph *fused)
{
    int kept = 0;
    for (int i = 0; i < fused->kernels.count; i++) {
        fused_kernel *kernel = fused->kernels.items[i];
        fused_stage *first = kernel->stages.items[0];
        for (int s = 0; s < kernel->stages.count; s++)
            kernel->stages.items[s]->replaces = find_dead_local(fused, kernel->stages.items[s]);
        if (first->kind == STAGE_SCATTER && first->node->operands[0]->overwritten_by == first->node)
            first->replaces = first->node->operands[0];
        if (copies_dead_base(first))
            first->node->operands[0]->overwritten_by = first->node;
        else
            fused->kernels.items[kept++] = kernel;
    }
    fused->kernels.count = kept;
}
