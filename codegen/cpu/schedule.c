/* Kernels made of maps, reductions of rows and matmuls. A task runs each stage over its tile in
 * turn, so what one stage stores is still in the cache for the next. */
#include "codegen/cpu/schedule.h"

#include "base/integer.h"
#include "codegen/cpu/checkpoint.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/cpu/matmul/matmul.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/lower/pass.h"

#define TASK_ELEMENTS 8192
#define STRIDED_TASK_ELEMENTS 2048
#define STRIDED_TASK_COLUMNS 256
#define MOST_TASK_ROWS 64
#define FEWEST_VECTOR_COLUMNS 4

/* In the units of fused_node's `stage_code`. Less is bound by memory, and more by registers. */
#define LEAST_WIDE_CODE 10
#define MOST_WIDE_CODE 48

#define FURTHEST_PREFETCH 8192

/* An array that a pass asks the cache for, this many elements beyond the place that it works at. */
typedef struct prefetched {
    const fused_node *node;
    sym distance;
} prefetched;

typedef struct cpu_pass {
    pass loops;
    VEC(prefetched) prefetches;
} cpu_pass;

int cpu_lanes_for(const cpu_target *target, sym columns)
{
    return sym_range_of(columns).max < FEWEST_VECTOR_COLUMNS ? 1 : cpu_lanes(target);
}

static bool gains_from_width(const fused_stage *first, const fused_stage *last)
{
    int code = first->node->stage_code + (last == first ? 0 : last->node->stage_code);
    bool is_lone_map = first->kernel->stages.count == 1 && first->kind == STAGE_MAP;
    return first->node->is_plain && last->node->is_plain && code <= MOST_WIDE_CODE &&
           (!is_lone_map || (code >= LEAST_WIDE_CODE && first->node->op != IR_REDUCE));
}

static void add_prefetch(cpu_pass *work, const fused_node *node, sym distance)
{
    if (node->storage == STORAGE_LOCAL || !shape_same(&node->shape, work->loops.domain))
        return;
    for (int i = 0; i < work->prefetches.count; i++)
        if (work->prefetches.items[i].node == node)
            return;
    VEC_PUSH(work->loops.plan->lower.arena, &work->prefetches, (prefetched){node, distance});
}

/* A kernel of rows would wait for memory in its first and last passes, and leave it idle between.
 * So one pass asks for what this task will write, and for what the next will read. */
static void plan_prefetches(cpu_pass *work, const fused_kernel *kernel)
{
    schedule *plan = work->loops.plan;
    const shape *domain = work->loops.domain;
    sym tile = sym_mul(plan->tiles.row_block, shape_span(domain, work->loops.split, domain->rank));
    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_stage *stage = kernel->stages.items[i];
        fused_read_vec reads = fused_stage_reads(plan->lower.arena, stage, kernel->rows);
        for (int r = 0; r < reads.count; r++)
            if (reads.items[r].in_place)
                add_prefetch(work, reads.items[r].node,
                             sym_min(tile, sym_const(FURTHEST_PREFETCH)));
        add_prefetch(work, stage->node, sym_const(0));
    }
}

static void emit_elements(void *context, sym column)
{
    cpu_pass *work = context;
    lowering *lower = &work->loops.plan->lower;
    const shape *domain = work->loops.domain;
    position place = work->loops.place;
    position_unflatten(&place, domain, work->loops.flat, domain->rank, column);
    for (int i = 0; i < work->prefetches.count; i++) {
        const prefetched *array = &work->prefetches.items[i];
        memory_place stored = lower_locate(lower, array->node, &place);
        int line = CACHE_LINE_BYTES / (int)dg_dtype_size(array->node->dtype);
        for (int lane = 0; lane + line <= lower->lanes; lane += line)
            loop_prefetch(lower->fn,
                          lower_address(lower, stored.base, array->node->dtype,
                                        sym_add(stored.offset, sym_offset(array->distance, lane))));
    }
    pass_emit_elements(&work->loops, column);
}

/* One stage, or a map and the reduction that it feeds. */
static void emit_pass(schedule *plan, const fused_stage *first, const fused_stage *last,
                      bool prefetches)
{
    lowering *lower = &plan->lower;
    const shape *domain = first->domain;
    cpu_pass work = {.loops = pass_new(plan, first, last)};
    pass *loops = &work.loops;
    sym lines = shape_span(domain, loops->split, loops->flat);
    sym columns = pass_columns(loops);
    int lanes = cpu_lanes_for(plan->target, columns);
    int vectors = lanes > 1 && gains_from_width(first, last) ? WIDE_VECTORS : 1;
    if (prefetches)
        plan_prefetches(&work, first->kernel);

    if (fused_convolves(first))
        direct_emit(plan, first->node->product);
    else if (first->node->product)
        matmul_emit(plan, first->node->product);
    pass_make_room(plan, first, last);
    tile_open_stage(plan);
    bool may_run_long = loops->reduced && !sym_is(lines, 1);
    loop_value *progress = may_run_long ? checkpoint_begin(lower, sym_mul(lines, columns)) : NULL;
    sym row = tile_row_loop(plan);
    position_unflatten(&loops->place, domain, 0, loops->split, row);
    if (loops->reduced)
        loops->total = accumulator_new(lower, loops->reduced, lanes,
                                       sym_mul(lines, sym_ceil_div(columns, sym_const(lanes))));
    position_unflatten(&loops->place, domain, loops->split, loops->flat,
                       lower_loop(lower, "line", lines));
    tile_wide_loop(plan, tile_columns(plan, columns), lanes, tile_widest(plan, lanes, vectors),
                   emit_elements, &work);
    checkpoint_after(lower, progress, columns);
    lower_loop_end(lower, lines);
    if (loops->reduced)
        pass_store_reduction(loops, row, accumulator_across_lanes(lower, &loops->total));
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
            row_bytes = sym_add(row_bytes, sym_scale(shape_span(stage->domain, pass_row_axes(stage),
                                                                stage->domain->rank),
                                                     (int64_t)dg_dtype_size(stage->node->dtype)));
    }
    sym fitting =
        sym_min(sym_div(sym_const(target->l1_bytes), row_bytes), sym_const(MOST_TASK_ROWS));
    const fused_node *product = kernel->stages.items[kernel->stages.count - 1]->node->product;
    if (!product)
        return (tiling){sym_const(1), kernel->rows, .row_block = sym_max(fitting, sym_const(1))};
    const shape *sizes = &product->shape;
    int64_t tile_rows = register_tile_of(target, product->dtype).rows;
    sym tiles = sym_max(sym_div(fitting, sym_const(tile_rows)), sym_const(2));
    return (tiling){shape_span(sizes, 0, sizes->rank - 2), sizes->sizes[sizes->rank - 2],
                    .row_block = sym_scale(tiles, tile_rows)};
}

static tiling choose_tiling(const cpu_target *target, const fused_kernel *kernel)
{
    const fused_stage *stage = kernel->stages.items[0];
    if (kernel->stages.count > 1 || stage->kind == STAGE_REDUCE)
        return tiling_of_rows(target, kernel);
    if (fused_convolves(stage))
        return direct_tiling(target, stage->node->product);
    if (stage->node->product)
        return matmul_tiling(target, stage->node->product);
    int split = pass_row_axes(stage);
    sym rows = shape_span(stage->domain, 0, split);
    sym columns = shape_span(stage->domain, split, stage->domain->rank);
    if (stage->node->is_strided)
        return tiling_of_matrix(rows, columns, STRIDED_TASK_ELEMENTS, STRIDED_TASK_COLUMNS);
    return tiling_of_matrix(rows, columns, TASK_ELEMENTS, TASK_ELEMENTS);
}

/* In a kernel of rows, the map that has most to compute, if that is enough to hide a wait. */
static const fused_stage *find_busiest_stage(const fused_kernel *kernel)
{
    const fused_stage *busiest = NULL;
    int most = LEAST_WIDE_CODE;
    for (int i = 0; kernel->stages.count > 1 && i < kernel->stages.count; i++) {
        const fused_stage *stage = kernel->stages.items[i];
        if (stage->node->product)
            return NULL;
        if (stage->kind == STAGE_MAP && !stage->node->is_statistic &&
            stage->node->stage_code >= most) {
            busiest = stage;
            most = stage->node->stage_code;
        }
    }
    return busiest;
}

static sym emit_stages(schedule *plan, const fused_kernel *kernel)
{
    plan->tiles = choose_tiling(plan->target, kernel);
    sym tasks = tile_locate(plan);

    const fused_stage *busiest = find_busiest_stage(kernel);
    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_stage *first = kernel->stages.items[i];
        i += first->feeds_next;
        emit_pass(plan, first, kernel->stages.items[i], first == busiest);
    }
    return tasks;
}

static sym emit_kernel(schedule *plan, const fused_kernel *kernel)
{
    const fused_stage *first = kernel->stages.items[0];
    if (fused_works_along_lines(first))
        return lines_emit(plan, first);
    if (fused_reduces_columns(first->node))
        return columns_emit(plan, first);
    if (kernel->stages.count == 1 && transposing_map_suits(plan, first))
        return transposing_map_emit(plan, first);
    return emit_stages(plan, kernel);
}

lowered_kernel *cpu_schedule(arena *owner, const cpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel)
{
    schedule plan = {.target = target};
    lower_begin(&plan.lower, owner, fused->graph->env, pass_kernel_kind(kernel));
    plan.lower.fn->converts_float16 = target->converts_float16;
    return lower_finish(&plan.lower, emit_kernel(&plan, kernel));
}
