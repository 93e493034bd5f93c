/* Gives a matmul one kernel for each tile size that its dims can call for. A call launches only
 * one. */
#include "codegen/nvptx/tiles.h"

#include "base/error.h"
#include "base/memory.h"
#include "codegen/nvptx/panel.h"

/* The largest first. A tile is used if it gives every multiprocessor a block, and is mostly full.
 */
static const gpu_tile for_halves[] = {{128, 256, 256, 4, 3}, {128, 128, 128, 2, 3}};
static const gpu_tile for_float32[] = {{128, 128, 256, 4, 3}};
static const gpu_tile default_tile = {64, 64, 128, 2, 4};
static const gpu_tile thin = {16, 64, 128, 4, 4};

#define MAX_THIN_ROWS 32

/* A part of the depth is a multiple of every panel's, and long enough to fill the pipeline. */
#define PART_UNIT 64
#define MIN_PART_DEPTH 256
#define MAX_PARTS 16

static sym blocks_along(const schedule *sched, axis_role role, int side)
{
    return sym_ceil_div(schedule_extent(sched, role), sym_const(side));
}

static void add_tiles(schedule *sched, const gpu_tile *config, const step_routine *routine,
                      sym parts)
{
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = sym_const(config->columns));
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(config->rows));
    ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .config = config, .amount = parts);
    sched->threads = config->threads;
}

static void add_whole(schedule *first, sym condition, const gpu_tile *config)
{
    schedule *sched = schedule_launch_if(first, condition);
    if (sched)
        add_tiles(sched, config, &gpu_whole_product, sym_const(0));
}

/* Split-K: few rows make few tiles, so the depth is split until each multiprocessor has two
 * blocks. */
static void add_thin(schedule *first, sym condition)
{
    const kernel_axis *depth = first->kernel->stages.items[0]->axes[ROLE_DEPTH];
    sym tiles =
        sym_mul(schedule_extent(first, ROLE_BATCH), blocks_along(first, ROLE_COLUMN, thin.columns));
    sym parts =
        gpu_parts(first, tiles, sym_div(depth->extent, sym_const(MIN_PART_DEPTH)), MAX_PARTS);
    sym splits = sym_and(sym_gt(parts, sym_const(1)),
                         sym_le(schedule_extent(first, ROLE_ROW), sym_const(MAX_THIN_ROWS)));
    add_whole(first, sym_and(condition, sym_not(splits)), &thin);
    schedule *sched = schedule_launch_if(first, sym_and(condition, splits));
    if (!sched)
        return;
    sym units = sym_max(sym_ceil_div(depth->extent, sym_scale(parts, PART_UNIT)), sym_const(1));
    sym length = sym_scale(units, PART_UNIT);
    ADD_STEP(sched, PARALLEL, .amount = length, .axis = depth);
    add_tiles(sched, &thin, &gpu_partial_product, sym_const(0));
    add_tiles(schedule_launch_if(first, sched->condition), &thin, &gpu_joined_product,
              sym_ceil_div(depth->extent, length));
}

/* Returns `suits`, unless DIMGUARD_GPU_TILE forces a tile. */
static sym unless_forced(const schedule *sched, const gpu_tile *config, sym suits)
{
    const int *forced = sched->target->forced_tile;
    return forced[0] ? sym_const(forced[0] == config->rows && forced[1] == config->columns) : suits;
}

static sym fills_gpu(const schedule *sched, const gpu_tile *config)
{
    sym blocks = sym_mul(sym_mul(blocks_along(sched, ROLE_ROW, config->rows),
                                 blocks_along(sched, ROLE_COLUMN, config->columns)),
                         schedule_extent(sched, ROLE_BATCH));
    return sym_all(
        (sym[]){sym_gt(schedule_extent(sched, ROLE_ROW), sym_const(config->rows / 2)),
                sym_gt(schedule_extent(sched, ROLE_COLUMN), sym_const(config->columns * 3 / 4)),
                sym_ge(blocks, sym_const(sched->target->multiprocessors))},
        3);
}

bool gpu_choose_tiles(schedule *sched)
{
    const kernel_stage *product = sched->kernel->stages.items[0];
    if (sched->kernel->stages.count != 2 || product->op != KERNEL_PRODUCT)
        return false;
    dg_dtype dtype = packing_dtype(product);
    const gpu_tile *large = dtype_is_half(dtype) ? for_halves : for_float32;
    int count = dtype_is_half(dtype) ? COUNT_OF(for_halves) : dtype == DG_FLOAT32;
    sym is_thin = unless_forced(sched, &thin,
                                sym_le(schedule_extent(sched, ROLE_ROW), sym_const(MAX_THIN_ROWS)));
    add_thin(sched, is_thin);
    sym is_unmatched = sym_not(is_thin);
    for (int i = 0; i < count; i++) {
        sym suits = unless_forced(sched, &large[i], fills_gpu(sched, &large[i]));
        add_whole(sched, sym_and(is_unmatched, suits), &large[i]);
        is_unmatched = sym_and(is_unmatched, sym_not(suits));
    }
    add_whole(sched, is_unmatched, &default_tile);
    ENSURE(sched->outer);
    return true;
}
