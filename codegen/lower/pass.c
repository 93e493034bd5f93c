#include "codegen/lower/pass.h"

#include "base/integer.h"

void pass_emit_elements(void *context, sym column)
{
    pass *loops = context;
    lowering *lower = &loops->plan->lower;
    position place = loops->place;
    position_unflatten(&place, loops->domain, loops->flat, loops->domain->rank, column);
    if (loops->mapped) {
        position own = shape_same(loops->domain, &loops->mapped->shape)
                           ? place
                           : position_reshape(&place, loops->domain, &loops->mapped->shape);
        lower_produce(lower, loops->mapped, &own);
    }
    if (loops->reduced)
        accumulator_add(lower, &loops->total,
                        lower_element(lower, loops->reduced->operands[0], &place), lower->mask);
}

static int flat_axis(const fused_stage *stage)
{
    if (stage->node->product)
        return stage->domain->rank - 1;
    if (stage->kind == STAGE_MAP)
        return stage->node->flat_from;
    const fused_node *source = stage->node->operands[0];
    return source->storage == STORAGE_NONE ? source->flat_from : 0;
}

int pass_row_axes(const fused_stage *stage)
{
    if (stage->node->product)
        return stage->domain->rank - 1;
    return stage->kernel->has_rows ? shape_split(stage->domain, stage->kernel->rows)
                                   : flat_axis(stage);
}

void pass_store_reduction(pass *loops, sym row, loop_value *total)
{
    lowering *lower = &loops->plan->lower;
    const shape *sizes = &loops->reduced->shape;
    position place = {0};
    position_unflatten(&place, sizes, 0, sizes->rank, row);
    memory_place stored = lower_locate(lower, loops->reduced, &place);
    lower_store(lower, stored.base, stored.offset, total);
}

static void make_room(schedule *plan, const fused_stage *stage)
{
    const fused_node *node = stage->node;
    if (stage->replaces) {
        lower_replace_local(&plan->lower, node, stage->replaces);
    } else if (node->storage == STORAGE_LOCAL) {
        int split = shape_split(&node->shape, stage->kernel->rows);
        (void)lower_declare_local(&plan->lower, node, split, tile_most_rows(plan),
                                  shape_span(&node->shape, split, node->shape.rank));
    }
}

void pass_make_room(schedule *plan, const fused_stage *first, const fused_stage *last)
{
    make_room(plan, first);
    if (last != first)
        make_room(plan, last);
}

pass pass_new(schedule *plan, const fused_stage *first, const fused_stage *last)
{
    pass loops = {plan, first->domain, .split = pass_row_axes(first)};
    loops.flat = (int)int_max(loops.split, int_max(flat_axis(first), flat_axis(last)));
    loops.mapped = first->kind == STAGE_MAP ? first->node : NULL;
    loops.reduced = last->kind == STAGE_REDUCE ? last->node : NULL;
    return loops;
}

const char *pass_kernel_kind(const fused_kernel *kernel)
{
    static const char *const names[] = {[STAGE_MAP] = "map",
                                        [STAGE_REDUCE] = "reduce",
                                        [STAGE_SCAN] = "scan",
                                        [STAGE_SORT] = "sort",
                                        [STAGE_SCATTER] = "scatter"};
    const fused_stage *last = kernel->stages.items[kernel->stages.count - 1];
    if (fused_convolves(last))
        return last->node->product->ir->op == IR_REDUCE ? "pool" : "convolution";
    if (last->node->product)
        return kernel->stages.count > 1 ? "attention" : "matmul";
    return kernel->stages.count > 1 ? "rows" : names[last->kind];
}
