/* Kernels made of maps, reductions of rows and matmuls. A task runs each stage over its tile in
 * turn, so what one stage stores is still in the cache for the next. */
#include "codegen/cpu/schedule.h"

#include "base/integer.h"
#include "codegen/cpu/microkernel.h"

#define TASK_ELEMENTS 8192
#define STRIDED_TASK_ELEMENTS 2048
#define STRIDED_TASK_COLUMNS 64
#define MOST_TASK_ROWS 64
#define FEWEST_VECTOR_COLUMNS 4

/* The loops of a stage. The domain's axes before `split` count rows, and those from `flat` on are
 * walked as one by the vector loop. */
typedef struct pass {
    schedule *plan;
    const shape *domain;
    int split;
    int flat;
    position place;
    const fused_node *mapped; /* Either may be NULL. */
    const fused_node *reduced;
    accumulator total;
} pass;

static void emit_elements(void *context, sym column)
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

static int row_axes(const fused_stage *stage)
{
    if (stage->node->product)
        return stage->domain->rank - 1;
    return stage->kernel->has_rows ? shape_split(stage->domain, stage->kernel->rows)
                                   : flat_axis(stage);
}

static void store_reduction(pass *loops, sym row)
{
    lowering *lower = &loops->plan->lower;
    const shape *sizes = &loops->reduced->shape;
    position place = {0};
    position_unflatten(&place, sizes, 0, sizes->rank, row);
    memory_place stored = lower_locate(lower, loops->reduced, &place);
    lower_store(lower, stored.base, stored.offset, accumulator_across_lanes(lower, &loops->total));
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

/* One stage, or a map and the reduction that it feeds. */
static void emit_pass(schedule *plan, const fused_stage *first, const fused_stage *last)
{
    lowering *lower = &plan->lower;
    const shape *domain = first->domain;
    pass loops = {plan, domain, .split = row_axes(first)};
    loops.flat = (int)int_max(loops.split, int_max(flat_axis(first), flat_axis(last)));
    loops.mapped = first->kind == STAGE_MAP ? first->node : NULL;
    loops.reduced = last->kind == STAGE_REDUCE ? last->node : NULL;
    sym lines = shape_span(domain, loops.split, loops.flat);
    sym columns = shape_span(domain, loops.flat, domain->rank);
    int lanes = sym_range_of(columns).max < FEWEST_VECTOR_COLUMNS ? 1 : cpu_lanes(plan->target);

    if (first->node->product)
        matmul_emit(plan, first->node->product);
    make_room(plan, first);
    if (last != first)
        make_room(plan, last);
    tile_open_stage(plan);
    sym row = tile_row_loop(plan);
    position_unflatten(&loops.place, domain, 0, loops.split, row);
    if (loops.reduced) {
        sym vectors = sym_ceil_div(columns, sym_const(lanes));
        loops.total = accumulator_new(lower, loops.reduced, lanes, sym_mul(lines, vectors));
    }
    position_unflatten(&loops.place, domain, loops.split, loops.flat,
                       lower_loop(lower, "line", lines));
    tile_vector_loop(plan, tile_columns(plan, columns), lanes, emit_elements, &loops);
    lower_loop_end(lower, lines);
    if (loops.reduced)
        store_reduction(&loops, row);
    loop_end(lower->fn);
    loop_end(lower->fn);
}

/* As many whole rows as fit the first cache, with those of every value counted. */
static tiling tiling_of_rows(const cpu_target *target, const fused_kernel *kernel)
{
    sym row_bytes = sym_const(1);
    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_stage *stage = kernel->stages.items[i];
        if (stage->kind == STAGE_MAP ? !stage->replaces || stage->node->product : i == 0)
            row_bytes =
                sym_add(row_bytes,
                        sym_scale(shape_span(stage->domain, row_axes(stage), stage->domain->rank),
                                  (int64_t)dg_dtype_size(stage->node->dtype)));
    }
    sym fitting =
        sym_min(sym_div(sym_const(target->l1_bytes), row_bytes), sym_const(MOST_TASK_ROWS));
    const fused_node *product = kernel->stages.items[kernel->stages.count - 1]->node->product;
    if (!product)
        return (tiling){sym_const(1), kernel->rows, .row_block = sym_max(fitting, sym_const(1))};
    const shape *sizes = &product->shape;
    int64_t tile_rows = microkernel_tile(target, product->dtype).rows;
    sym tiles = sym_max(sym_div(fitting, sym_const(tile_rows)), sym_const(2));
    return (tiling){shape_span(sizes, 0, sizes->rank - 2), sizes->sizes[sizes->rank - 2],
                    .row_block = sym_scale(tiles, tile_rows)};
}

static tiling choose_tiling(const cpu_target *target, const fused_kernel *kernel)
{
    const fused_stage *stage = kernel->stages.items[0];
    if (kernel->stages.count > 1 || stage->kind == STAGE_REDUCE)
        return tiling_of_rows(target, kernel);
    if (stage->node->product)
        return matmul_tiling(target, stage->node->product);
    int split = row_axes(stage);
    sym rows = shape_span(stage->domain, 0, split);
    sym columns = shape_span(stage->domain, split, stage->domain->rank);
    if (stage->node->is_strided)
        return tiling_of_matrix(rows, columns, STRIDED_TASK_ELEMENTS, STRIDED_TASK_COLUMNS);
    return tiling_of_matrix(rows, columns, TASK_ELEMENTS, TASK_ELEMENTS);
}

static sym emit_stages(schedule *plan, const fused_kernel *kernel)
{
    plan->tiles = choose_tiling(plan->target, kernel);
    sym tasks = tile_locate(plan);

    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_stage *first = kernel->stages.items[i];
        i += first->feeds_next;
        emit_pass(plan, first, kernel->stages.items[i]);
    }
    return tasks;
}

static const char *kind_of(const fused_kernel *kernel)
{
    static const char *const names[] = {[STAGE_MAP] = "map",
                                        [STAGE_REDUCE] = "reduce",
                                        [STAGE_SCAN] = "scan",
                                        [STAGE_SORT] = "sort",
                                        [STAGE_SCATTER] = "scatter"};
    const fused_stage *last = kernel->stages.items[kernel->stages.count - 1];
    if (last->node->product)
        return kernel->stages.count > 1 ? "attention" : "matmul";
    return kernel->stages.count > 1 ? "rows" : names[last->kind];
}

lowered_kernel *cpu_schedule(const cpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel)
{
    schedule plan = {.target = target};
    lower_begin(&plan.lower, fused->arena, fused->graph->env, kind_of(kernel));
    const fused_stage *first = kernel->stages.items[0];
    bool is_tiled = first->kind == STAGE_MAP || first->kind == STAGE_REDUCE;
    return lower_finish(&plan.lower,
                        is_tiled ? emit_stages(&plan, kernel) : lines_emit(&plan, first));
}
