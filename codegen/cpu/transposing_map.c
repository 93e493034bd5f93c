/* Maps with transposed operands. A task transposes a square of each, and then reads along rows. */
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/transpose.h"

#define TILE_SIDE 64
#define MOST_TRANSPOSED 4

/* A map, some of whose operands lie along `axis` instead of along its last. */
typedef struct transposing_map {
    lowering *lower;
    const fused_node *node;
    int axis;
    int last;
    int count;
    const fused_node *transposed[MOST_TRANSPOSED];
    loop_value *tiles[MOST_TRANSPOSED];
    position place;
    sym row;
} transposing_map;

/* Looks for transposing views through elementwise ops, which all work at the same place. */
static void find_transposed(transposing_map *found, map *seen, const fused_node *node)
{
    void **visit = map_at_pointer(found->lower->arena, seen, node);
    if (*visit || !node->is_strided || (node != found->node && node->storage != STORAGE_NONE))
        return;
    *visit = seen;
    for (int i = 0; ir_is_elementwise(node->op) && i < node->operand_count; i++)
        find_transposed(found, seen, node->operands[i]);
    int axis = fused_is_view(node) ? fused_view_unit_axis(found->lower->env, node) : -1;
    if (axis < 0 || axis == found->last || found->count == MOST_TRANSPOSED ||
        (found->count > 0 && axis != found->axis))
        return;
    found->axis = axis;
    found->transposed[found->count++] = node;
}

static transposing_map transposing_map_of(lowering *lower, const fused_node *node)
{
    transposing_map found = {lower, node,
                             .last = shape_previous_axis(&node->shape, node->shape.rank)};
    find_transposed(&found, &(map){0}, node);
    return found;
}

bool transposing_map_suits(schedule *plan, const fused_stage *stage)
{
    if (stage->kind != STAGE_MAP || stage->node->product)
        return false;
    transposing_map found = transposing_map_of(&plan->lower, stage->node);
    const sym *sizes = stage->domain->sizes;
    return found.count > 0 && sym_range_of(sizes[found.axis]).max >= cpu_lanes(plan->target) &&
           sym_range_of(sizes[found.last]).max >= cpu_lanes(plan->target);
}

static void produce_vector(void *context, sym column)
{
    transposing_map *work = context;
    lowering *lower = work->lower;
    work->place.at[work->last] = column;
    sym offset = sym_add(sym_scale(work->row, TILE_SIDE), lower->local_column);
    for (int i = 0; i < work->count; i++)
        lower_provide(lower, work->transposed[i], &work->place,
                      lower_load(lower, work->tiles[i], work->transposed[i]->dtype, offset));
    lower_produce(lower, work->node, &work->place);
}

sym transposing_map_emit(schedule *plan, const fused_stage *stage)
{
    transposing_map work = transposing_map_of(&plan->lower, stage->node);
    shape others = *stage->domain;
    others.sizes[work.axis] = others.sizes[work.last] = sym_const(1);
    plan->tiles = (tiling){.batches = shape_numel(&others),
                           .rows = stage->domain->sizes[work.axis],
                           .row_block = sym_const(TILE_SIDE),
                           .splits_columns = true,
                           .columns = stage->domain->sizes[work.last],
                           .column_block = sym_const(TILE_SIDE)};
    sym tasks = tile_locate(plan);
    position_unflatten(&work.place, &others, 0, others.rank, plan->batch);
    int lanes = cpu_lanes(plan->target);
    for (int i = 0; i < work.count; i++) {
        transposed_block block = {.plan = plan,
                                  .node = work.transposed[i],
                                  .place = work.place,
                                  .row_axis = work.axis,
                                  .column_axis = work.last,
                                  .rows = plan->rows,
                                  .most_rows = tile_most_rows(plan),
                                  .columns = plan->columns,
                                  .lanes = lanes,
                                  .computes = work.transposed[i] == work.node};
        work.tiles[i] = transpose_block(&block, sym_const(TILE_SIDE));
    }
    tile_open_stage(plan);
    work.place.at[work.axis] = tile_loop(plan, "row", plan->rows);
    work.row = sym_sub(work.place.at[work.axis], plan->rows.first);
    tile_vector_loop(plan, plan->columns, lanes, produce_vector, &work);
    loop_end(plan->lower.fn);
    loop_end(plan->lower.fn);
    return tasks;
}
