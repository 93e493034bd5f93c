/* Kernels made of maps, reductions of rows and matmuls. A task runs each stage over its tile in
 * turn, so what one stage stores is still in the cache for the next. */
#include "codegen/cpu/schedule.h"

#include "base/integer.h"
#include "codegen/convolution/direct.h"
#include "codegen/cpu/microkernel.h"
#include "codegen/lower/pass.h"

#define TASK_ELEMENTS 8192
#define STRIDED_TASK_ELEMENTS 2048
#define STRIDED_TASK_COLUMNS 64
#define MOST_TASK_ROWS 64
#define FEWEST_VECTOR_COLUMNS 4

/* One stage, or a map and the reduction that it feeds. */
static void emit_pass(schedule *plan, const fused_stage *first, const fused_stage *last)
{
    lowering *lower = &plan->lower;
    const shape *domain = first->domain;
    pass loops = pass_new(plan, first, last);
    sym lines = shape_span(domain, loops.split, loops.flat);
    sym columns = shape_span(domain, loops.flat, domain->rank);
    int lanes = sym_range_of(columns).max < FEWEST_VECTOR_COLUMNS ? 1 : cpu_lanes(plan->target);

    if (fused_convolves(first))
        direct_emit(plan, first->node->product);
    else if (first->node->product)
        matmul_emit(plan, first->node->product);
    pass_make_room(plan, first);
    if (last != first)
        pass_make_room(plan, last);
    tile_open_stage(plan);
    sym row = tile_row_loop(plan);
    position_unflatten(&loops.place, domain, 0, loops.split, row);
    if (loops.reduced) {
        sym vectors = sym_ceil_div(columns, sym_const(lanes));
        loops.total = accumulator_new(lower, loops.reduced, lanes, sym_mul(lines, vectors));
    }
    position_unflatten(&loops.place, domain, loops.split, loops.flat,
                       lower_loop(lower, "line", lines));
    tile_vector_loop(plan, tile_columns(plan, columns), lanes, pass_emit_elements, &loops);
    lower_loop_end(lower, lines);
    if (loops.reduced)
        pass_store_reduction(&loops, row, accumulator_across_lanes(lower, &loops.total));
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

lowered_kernel *cpu_schedule(const cpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel)
{
    schedule plan = {.target = target};
    lower_begin(&plan.lower, fused->arena, fused->graph->env, pass_kernel_kind(kernel));
    const fused_stage *first = kernel->stages.items[0];
    bool is_tiled = first->kind == STAGE_MAP || first->kind == STAGE_REDUCE;
    return lower_finish(&plan.lower,
                        is_tiled ? emit_stages(&plan, kernel) : lines_emit(&plan, first));
}
