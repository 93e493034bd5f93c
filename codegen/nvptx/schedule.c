/* Chooses a GPU's schedule for each kind of kernel. Neighbouring threads take neighbouring
 * elements.
 */
#include "codegen/nvptx/schedule.h"

#include "base/integer.h"
#include "codegen/nvptx/attention.h"
#include "codegen/nvptx/tiles.h"

/* A longer row may get a whole thread block. */
#define MAX_WARP_ROW_LENGTH 1024

/* The tile for attention that keeps its scores in memory. */
static const gpu_tile buffered_tile = {32, 64, RT_GPU_THREADS, 2, 3};

/* With fewer rows than this, a warp for each would leave most of a GPU idle. */
#define MIN_WARP_ROWS 256

/* Whether the node's elements can be computed as vectors, without masks or scalar code. */
static bool suits_vectors(arena *owner, map *seen, const fused_node *node)
{
    bool is_scalar_code =
        node->op == IR_SIN || node->op == IR_COS || node->op == IR_REM || node->dtype == DG_FLOAT64;
    if (node->op == IR_CONCAT || node->op == IR_PAD || node->is_strided || is_scalar_code)
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        const fused_node *operand = node->operands[i];
        void **visit = map_at_pointer(owner, seen, operand);
        if (*visit || operand->storage != STORAGE_NONE || !operand->is_live)
            continue;
        *visit = seen;
        if (!suits_vectors(owner, seen, operand))
            return false;
    }
    return true;
}

int gpu_column_lanes(const kernel_ir *kernel, const kernel_stage *stage, bool has_tail)
{
    const fused_node *source = stage->operands[0].node;
    arena *owner = kernel->arena;
    int lanes = target_lanes(kernel->target);
    bool fills = has_tail || sym_known_divisor(stage_extent(stage, ROLE_COLUMN)) % lanes == 0;
    return fills && !stage->axes[ROLE_COLUMN]->limit.node &&
                   (!stage->mapped.node || suits_vectors(owner, &(map){0}, stage->mapped.node)) &&
                   (!source || source->storage != STORAGE_NONE ||
                    suits_vectors(owner, &(map){0}, source))
               ? lanes
               : 1;
}

sym gpu_parts(const schedule *sched, sym tasks, sym max, int static_max)
{
    sym target_tasks = sym_const(int_min(2 * sched->target->multiprocessors, MAX_PARTIAL_TASKS));
    /* Batch rows that share a launch would share its partial results too. */
    max = sym_mul(max, sym_le(gpu_loop_rows(sched), sym_const(1)));
    sym parts = sym_min(sym_div(target_tasks, sym_max(tasks, sym_const(1))), max);
    return sym_max(sym_min(parts, sym_const(static_max)), sym_const(1));
}

sym gpu_fiber_parts(const schedule *sched, sym tasks, sym max)
{
    sym parts = gpu_parts(sched, tasks, max, MAX_PARTIAL_TASKS);
    sym more = sym_min(sym_scale(parts, FIBER_PART_FACTOR), max);
    return sym_max(sym_mul(sym_gt(parts, sym_const(1)), more), sym_const(1));
}

void gpu_add_items(schedule *sched, int team, int lanes)
{
    const kernel_axis *items = schedule_fuse(sched, ROLE_ROW, ROLE_COLUMN, lanes);
    sym teams = sym_const(sched->target->threads / team);
    ADD_STEP(sched, PARALLEL, .amount = teams, .axis = items);
    schedule_begin_stage(sched, 0);
    ADD_STEP(sched, THREADS, .amount = teams, .axis = items);
}

/* A warp scans each row. One thread takes each fiber of any other scan, or of a scatter. */
static bool choose_ordered(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    sym length = stage_extent(stage, ROLE_DEPTH);
    if (stage->op < KERNEL_SCAN)
        return false;
    if (stage->op == KERNEL_SORT) {
        gpu_add_sort(sched);
        return true;
    }
    bool takes_warp = stage->op == KERNEL_SCAN && sym_is(stage_extent(stage, ROLE_COLUMN), 1) &&
                      sym_range_of(length).max >= WARP_THREADS;
    /* A part's own product could overflow where the running one does not. */
    if (stage->op == KERNEL_SCAN &&
        !(stage_combine(stage) == IR_MUL && dtype_is_float(stage->result.node->dtype)))
        sched = takes_warp ? gpu_spread_long_rows(sched) : gpu_spread_long_columns(sched);
    if (!sched)
        return true;
    gpu_add_items(sched, takes_warp ? WARP_THREADS : 1, 1);
    if (stage->op == KERNEL_SCAN)
        ADD_STEP(sched, ACCUMULATE, .dtype = fused_total_dtype(stage->result.node, length));
    if (takes_warp)
        ADD_STEP(sched, MICROKERNEL, .routine = &gpu_warp_scan);
    else
        ADD_STEP(sched, LOOP, ROLE_DEPTH);
    return true;
}

/* A map, or a reduction of columns. */
static bool choose_elements(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    if (sched->kernel->source->has_rows)
        return false;
    if (stage->op == KERNEL_REDUCE && !(sched = gpu_spread_long_columns(sched)))
        return true;
    bool is_long_row = sym_is(stage_extent(stage, ROLE_ROW), 1) &&
                       sym_range_of(stage_extent(stage, ROLE_COLUMN)).max > sched->target->threads;
    gpu_add_items(sched, 1,
                  stage->op == KERNEL_MAP ? gpu_column_lanes(sched->kernel, stage, is_long_row)
                                          : 1);
    if (stage->op == KERNEL_REDUCE) {
        sym height = stage_extent(stage, ROLE_DEPTH);
        ADD_STEP(sched, ACCUMULATE, .dtype = fused_total_dtype(stage->result.node, height));
        ADD_STEP(sched, LOOP, ROLE_DEPTH);
    }
    return true;
}

/* A map, a reduction of rows, or both. A team of at most that many threads takes each row. */
static void add_pass(schedule *sched, int team)
{
    const kernel_stage *stage = schedule_stage(sched);
    int lanes = gpu_column_lanes(sched->kernel, stage, false);
    if (sym_range_of(schedule_max_extent(sched, ROLE_COLUMN)).max <= buffered_tile.columns &&
        stage->op != KERNEL_REDUCE && sym_is(stage_extent(stage, ROLE_OUTER), 1))
        team = (int)int_min(team, buffered_tile.columns / lanes);
    ADD_STEP(sched, THREADS, ROLE_ROW, .amount = sym_const(sched->target->threads / team));
    sym length = sym_mul(stage_extent(stage, ROLE_OUTER), stage_extent(stage, ROLE_COLUMN));
    if (stage->op == KERNEL_REDUCE)
        ADD_STEP(sched, ACCUMULATE, .lanes = lanes,
                 .dtype = fused_total_dtype(
                     stage->result.node, sym_ceil_div(length, sym_const((int64_t)lanes * team))));
    if (sym_is(stage_extent(stage, ROLE_OUTER), 1) ||
        axis_has_own_bounds(stage->axes[ROLE_OUTER])) {
        ADD_STEP(sched, LOOP, ROLE_OUTER);
        ADD_STEP(sched, THREADS, ROLE_COLUMN, .amount = sym_const(team), .lanes = lanes);
    } else {
        ADD_STEP(sched, THREADS, .amount = sym_const(team),
                 .axis = schedule_fuse(sched, ROLE_OUTER, ROLE_COLUMN, lanes));
    }
}

static void add_buffer(schedule *sched)
{
    ADD_STEP(sched, BUFFER, .dtype = schedule_stage(sched)->result.node->dtype,
             .lanes = buffered_tile.rows,
             .amount =
                 lower_round_up(schedule_max_extent(sched, ROLE_COLUMN), buffered_tile.columns));
}

static void add_product(schedule *sched)
{
    if (schedule_stage(sched) != sched->kernel->softmax.product)
        add_buffer(sched);
    ADD_STEP(sched, SPLIT, ROLE_COLUMN, .amount = sym_const(buffered_tile.columns));
    ADD_STEP(sched, MICROKERNEL, .routine = &gpu_buffered_product, .config = &buffered_tile);
}

/* Attention that does not fit the registers runs its stages one after another, through memory. */
static bool choose_products(schedule *sched)
{
    const kernel_ir *kernel = sched->kernel;
    const fused_node *last = schedule_stage(sched)->mapped.node;
    if (!last || !last->product)
        return false;
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(buffered_tile.rows));
    ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    if (kernel->softmax.keys) {
        sched->stage = kernel->stages.count - 2;
        add_buffer(sched);
        ADD_STEP(sched, KEY_BLOCKS, .amount = sym_const(sched->target->key_block),
                 .axis = kernel->softmax.keys);
    }
    for (int i = 0; i < kernel->stages.count; i++) {
        if (schedule_begin_stage(sched, i)->op == KERNEL_PRODUCT)
            add_product(sched);
        else
            add_pass(sched, WARP_THREADS);
    }
    return true;
}

/* A warp takes each row, unless the rows are so long or so few that each needs a block. */
static bool choose_rows(schedule *sched)
{
    const kernel_ir *kernel = sched->kernel;
    sched = gpu_spread_long_rows(sched);
    if (!sched)
        return true;
    bool has_few = sym_range_of(kernel->source->rows).max < MIN_WARP_ROWS;
    int team = WARP_THREADS;
    for (int i = 0; i < kernel->stages.count; i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        sym_range length = sym_range_of(
            sym_mul(stage_extent(stage, ROLE_OUTER), stage_extent(stage, ROLE_COLUMN)));
        if ((has_few ? length.max : length.min) > MAX_WARP_ROW_LENGTH)
            team = sched->target->threads;
    }
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(sched->target->threads / team));
    for (int i = 0; i < kernel->stages.count; i++) {
        schedule_begin_stage(sched, i);
        add_pass(sched, team);
    }
    return true;
}

/* Rules are tried in order. The last accepts every kernel. */
const schedule_rule gpu_rules[] = {
    {"ordered", choose_ordered},         {"elements", choose_elements}, {"tiles", gpu_choose_tiles},
    {"attention", gpu_choose_attention}, {"products", choose_products}, {"rows", choose_rows},
};
