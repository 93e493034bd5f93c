#include "codegen/cpu/turn.h"

#include "codegen/cpu/target.h"

#define MOST_LANES 16
#define TILE_SIDE 64
#define MOST_TURNED 4

typedef struct strip {
    const turned_block *block;
    loop_value *line; /* Where the current column goes. */
    sym column;
} strip;

static void read_vector(void *context, sym row)
{
    const strip *lines = context;
    const turned_block *block = lines->block;
    lowering *lower = &block->plan->lower;
    position place = block->place;
    place.at[block->row_axis] = sym_add(block->rows.first, row);
    place.at[block->column_axis] = lines->column;
    lower_store(lower, lines->line, row,
                (block->computes ? lower_compute : lower_element)(lower, block->node, &place));
}

static loop_value *row_at(loop_function *fn, loop_value *start, dg_dtype dtype, loop_value *row,
                          loop_value *stride)
{
    return loop_address(fn, start, dtype, loop_binary(fn, LOOP_MUL, row, stride));
}

/* Each round swaps the blocks off the diagonal of every square of one size. */
static void transpose(loop_function *fn, loop_value **vectors, int lanes)
{
    for (int width = lanes / 2; width > 0; width /= 2) {
        for (int i = 0; i < lanes; i++) {
            if (i & width)
                continue;
            loop_value *upper = vectors[i];
            vectors[i] = loop_weave(fn, upper, vectors[i + width], width, false);
            vectors[i + width] = loop_weave(fn, upper, vectors[i + width], width, true);
        }
    }
}

void turn_strip(const turned_block *block, loop_value *first, loop_value *to, loop_value *stride)
{
    schedule *plan = block->plan;
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = block->node->dtype;
    int lanes = block->lanes;
    /* One more vector keeps the lines from competing for the same places in the cache. */
    sym length = sym_offset(lower_round_up(block->most_rows, lanes), lanes);
    loop_value *lines = lower_scratch(lower, dtype, sym_scale(length, lanes));
    loop_value *pitch = lower_scalar(lower, length);
    span rows = tile_from_zero(plan, block->rows, block->most_rows);

    loop_value *line = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, lanes), 1);
    loop_value *column = loop_min(
        fn, loop_binary(fn, LOOP_ADD, loop_binary(fn, LOOP_ADD, block->columns.begin, first), line),
        loop_with_int(fn, LOOP_SUB, block->columns.end, 1));
    strip reading = {block, row_at(fn, lines, dtype, line, pitch),
                     lower_bind(lower, "across", column, block->columns.extent)};
    tile_vector_loop(plan, rows, lanes, read_vector, &reading);
    loop_end(fn);

    tile_open_stage(plan);
    loop_value *row = loop_for(fn, LOOP_VECTOR, rows.begin, rows.end, lanes);
    loop_value *vectors[MOST_LANES];
    for (int i = 0; i < lanes; i++) {
        loop_value *from = row_at(fn, lines, dtype, loop_index(fn, i), pitch);
        vectors[i] = loop_load(fn, loop_address(fn, from, dtype, row), dtype, lanes, NULL);
    }
    transpose(fn, vectors, lanes);
    to = row_at(fn, to, dtype, row, stride);
    for (int i = 0; i < lanes; i++)
        loop_store(fn, row_at(fn, to, dtype, loop_index(fn, i), stride), vectors[i], NULL);
    loop_end(fn);
    loop_end(fn);
}

loop_value *turn_block(const turned_block *block, sym stride)
{
    lowering *lower = &block->plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = block->node->dtype;
    loop_value *turned = lower_scratch(
        lower, dtype, sym_mul(lower_round_up(block->most_rows, block->lanes), stride));
    loop_value *first =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), tile_length(fn, block->columns), block->lanes);
    turn_strip(block, first, loop_address(fn, turned, dtype, first), lower_scalar(lower, stride));
    loop_end(fn);
    return turned;
}

/* A map, some of whose operands lie along `axis` instead of along its last. */
typedef struct turned_map {
    lowering *lower;
    const fused_node *node;
    int axis;
    int last;
    int count;
    const fused_node *turned[MOST_TURNED];
    loop_value *tiles[MOST_TURNED];
    position place;
    sym row;
} turned_map;

/* Looks for transposing views through elementwise ops, which all work at the same place. */
static void find_turned(turned_map *found, map *seen, const fused_node *node)
{
    void **visit = map_at_pointer(found->lower->arena, seen, node);
    if (*visit || !node->is_strided || (node != found->node && node->storage != STORAGE_NONE))
        return;
    *visit = seen;
    for (int i = 0; ir_is_elementwise(node->op) && i < node->operand_count; i++)
        find_turned(found, seen, node->operands[i]);
    int axis = fused_is_view(node) ? fused_view_unit_axis(found->lower->env, node) : -1;
    if (axis < 0 || axis == found->last || found->count == MOST_TURNED ||
        (found->count > 0 && axis != found->axis))
        return;
    found->axis = axis;
    found->turned[found->count++] = node;
}

static turned_map turned_map_of(lowering *lower, const fused_node *node)
{
    turned_map found = {lower, node, .last = shape_previous_axis(&node->shape, node->shape.rank)};
    find_turned(&found, &(map){0}, node);
    return found;
}

bool turn_suits(schedule *plan, const fused_stage *stage)
{
    if (stage->kind != STAGE_MAP || stage->node->product)
        return false;
    turned_map found = turned_map_of(&plan->lower, stage->node);
    const sym *sizes = stage->domain->sizes;
    return found.count > 0 && sym_range_of(sizes[found.axis]).max >= cpu_lanes(plan->target) &&
           sym_range_of(sizes[found.last]).max >= cpu_lanes(plan->target);
}

static void produce_vector(void *context, sym column)
{
    turned_map *work = context;
    lowering *lower = work->lower;
    work->place.at[work->last] = column;
    sym offset = sym_add(sym_scale(work->row, TILE_SIDE), lower->local_column);
    for (int i = 0; i < work->count; i++)
        lower_provide(lower, work->turned[i], &work->place,
                      lower_load(lower, work->tiles[i], work->turned[i]->dtype, offset));
    lower_produce(lower, work->node, &work->place);
}

sym turn_emit(schedule *plan, const fused_stage *stage)
{
    turned_map work = turned_map_of(&plan->lower, stage->node);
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
        turned_block block = {.plan = plan,
                              .node = work.turned[i],
                              .place = work.place,
                              .row_axis = work.axis,
                              .column_axis = work.last,
                              .rows = plan->rows,
                              .most_rows = tile_most_rows(plan),
                              .columns = plan->columns,
                              .lanes = lanes,
                              .computes = work.turned[i] == work.node};
        work.tiles[i] = turn_block(&block, sym_const(TILE_SIDE));
    }
    tile_open_stage(plan);
    work.place.at[work.axis] = tile_loop(plan, "row", plan->rows);
    work.row = sym_sub(work.place.at[work.axis], plan->rows.first);
    tile_vector_loop(plan, plan->columns, lanes, produce_vector, &work);
    loop_end(plan->lower.fn);
    loop_end(plan->lower.fn);
    return tasks;
}
