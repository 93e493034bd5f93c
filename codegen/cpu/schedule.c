/* Chooses a CPU's schedule for each kind of kernel. */
#include "codegen/cpu/schedule.h"

#include "codegen/cpu/long_fibers.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/transpose.h"

#define TASK_ELEMENTS 8192 /* About how many elements a task takes. */
#define MAX_TASK_ROWS 64
#define ORDERED_COLUMNS 64 /* Per task of a scan, sort or scatter. */
/* Limits on the rows of an attention task: at least so many register tiles, and with several blocks
 * of keys, at most so many times the rows that it would otherwise take. */
#define MIN_ATTENTION_TILES 4
#define MAX_ATTENTION_ROW_BLOCKS 16
#define MIN_VECTOR_COLUMNS 4

/* The range of `code_size` that gains from several vectors at a time. Smaller code is bound by
 * memory, and larger code runs out of registers. */
#define MIN_WIDE_CODE 10
#define MAX_WIDE_CODE 48

#define FURTHEST_PREFETCH 8192 /* In elements. */

/* A vector's lanes, or 1 for so few columns that most would be idle. */
static int column_lanes(const schedule *sched)
{
    bool has_few = sym_range_of(schedule_extent(sched, ROLE_COLUMN)).max < MIN_VECTOR_COLUMNS;
    return has_few ? 1 : target_lanes(sched->target);
}

/* Adds parallel steps for tasks of about `elements` elements. */
static void add_tiles(schedule *sched, int64_t elements, sym max_columns)
{
    sym one = sym_const(1);
    sym width = sym_max(sym_min(schedule_extent(sched, ROLE_COLUMN), max_columns), one);
    sym rows = sym_div(sym_const(elements), width);
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = max_columns);
    ADD_STEP(sched, PARALLEL, ROLE_ROW,
             .amount = sym_max(sym_div(rows, schedule_extent(sched, ROLE_DEPTH)), one));
}

int cpu_pass_vectors(const kernel_ir *kernel, const kernel_stage *stage)
{
    bool is_lone_map = kernel->source->stages.count == 1 && stage->op == KERNEL_MAP;
    /* Next to attention's products, a short map is not worth the extra compile time. */
    if (kernel->softmax.keys && stage->op != KERNEL_REDUCE && stage->code_size < MIN_WIDE_CODE)
        return 1;
    bool gains = stage->is_plain && stage->code_size <= MAX_WIDE_CODE &&
                 (!is_lone_map ||
                  (stage->code_size >= MIN_WIDE_CODE && stage->mapped.node->op != IR_REDUCE));
    return gains ? WIDE_VECTORS : 1;
}

void cpu_add_pass(schedule *sched, int number)
{
    const kernel_stage *stage = schedule_begin_stage(sched, number);
    sym outer_extent = stage_extent(stage, ROLE_OUTER);
    sym columns = stage_extent(stage, ROLE_COLUMN);
    int lanes = column_lanes(sched);
    bool reduces = stage->op == KERNEL_REDUCE;
    ADD_STEP(sched, LOOP, ROLE_ROW);
    if (reduces)
        ADD_STEP(sched, ACCUMULATE, .lanes = lanes,
                 .dtype = fused_total_dtype(
                     stage->result.node,
                     sym_mul(outer_extent, sym_ceil_div(columns, sym_const(lanes)))));
    ADD_STEP(sched, LOOP, ROLE_OUTER, .work = reduces ? columns : sym_const(0));
    ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = lanes,
             .vectors = lanes > 1 ? cpu_pass_vectors(sched->kernel, stage) : 1);
}

static void emit_nothing(loop_nest *nest, const schedule_step *step)
{
    (void)nest;
    (void)step;
}

void cpu_skip_pass(schedule *sched, int number)
{
    static const step_routine done = {"done in the product's registers", emit_nothing};
    schedule_begin_stage(sched, number);
    ADD_STEP(sched, MICROKERNEL, .routine = &done);
}

/* Whether a scatter uses the same index for all columns of a row. */
static bool scatters_slices(const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    const fused_node *indices = stage->operands[0].node;
    return node->ir->combine == IR_SELECT && fused_is_inline_view(indices) &&
           node_is_broadcast_along(indices->ir, node->ir->axis + 1, node->shape.rank);
}

/* Scans, sorts and scatters. A scan takes adjacent fibers in the lanes of a vector. */
static bool choose_ordered(schedule *first)
{
    const kernel_stage *stage = schedule_stage(first);
    if (stage->op < KERNEL_SCAN)
        return false;
    fiber_chunks chunks = fiber_chunks_of(first->kernel);
    sym width = sym_const(ORDERED_COLUMNS);
    if (stage->op == KERNEL_SCAN)
        fiber_add_totals(first, 0, 1);
    if (stage->op == KERNEL_SORT) { /* One long fiber is enough for a task. */
        sym is_short = sym_le(stage_extent(stage, ROLE_DEPTH), sym_const(MAX_UNSPLIT_ROW_LENGTH));
        width = sym_max(sym_mul(is_short, width), sym_const(1));
        sort_add_threshold(first);
    }
    schedule *sched = schedule_launch_if(first, sym_const(1));
    if (!sym_is(chunks.count, 1))
        ADD_STEP(sched, PARALLEL, ROLE_DEPTH, .amount = chunks.length);
    add_tiles(sched, TASK_ELEMENTS / 2, width);
    schedule_begin_stage(sched, 0);
    sym columns = schedule_max_extent(sched, ROLE_COLUMN);
    ADD_STEP(sched, LOOP, ROLE_ROW);
    if (stage->op == KERNEL_SCAN) {
        int lanes = column_lanes(sched);
        ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = lanes, .vectors = lanes > 1 ? 2 : 1);
        ADD_STEP(sched, ACCUMULATE,
                 .dtype = fused_total_dtype(stage->result.node, stage_extent(stage, ROLE_DEPTH)));
        if (sym_is(chunks.count, 1))
            ADD_STEP(sched, LOOP, ROLE_DEPTH, .work = sym_const(lanes));
        else
            ADD_STEP(sched, MICROKERNEL, .routine = &scan_chunk);
        scan_add_repair(first);
        return true;
    }
    if (stage->op == KERNEL_SCATTER)
        ADD_STEP(sched, LOOP, ROLE_DEPTH, .work = columns);
    if (stage->op == KERNEL_SCATTER && scatters_slices(stage))
        ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = column_lanes(sched));
    else
        ADD_STEP(sched, LOOP, ROLE_COLUMN);
    if (stage->op == KERNEL_SORT) {
        ADD_STEP(sched, MICROKERNEL, .routine = &merge_sort);
        sort_add_merges(first);
    }
    return true;
}

/* A reduction of columns. A task walks down a band of them a few rows at a time, in memory
 * order. */
static bool choose_bands(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    sym height = stage_extent(stage, ROLE_DEPTH);
    if (stage->op != KERNEL_REDUCE || sym_is(height, 1))
        return false;
    sched = reduce_in_chunks(sched);
    if (!sched)
        return true;
    sym width = sym_const(512);
    add_tiles(sched, TASK_ELEMENTS, width);
    schedule_begin_stage(sched, 0);
    ADD_STEP(sched, LOOP, ROLE_ROW);
    ADD_STEP(sched, BUFFER, .amount = width,
             .dtype = fused_total_dtype(stage->result.node, height));
    ADD_STEP(sched, SPLIT, ROLE_DEPTH, .amount = sym_const(DEPTH_AT_A_TIME), .work = width);
    ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = target_lanes(sched->target),
             .vectors = stage->is_plain ? WIDE_VECTORS : 1);
    ADD_STEP(sched, ACCUMULATE, .dtype = stage->result.node->dtype);
    ADD_STEP(sched, LOOP, ROLE_DEPTH);
    return true;
}

/* A map with transposed operands. A task transposes a square of each, and then reads along its
 * rows. */
static bool choose_squares(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    if (stage->op != KERNEL_MAP || stage->operand_count == 0)
        return false;
    sym side = sym_const(64);
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = side);
    ADD_STEP(sched, PARALLEL, ROLE_OUTER, .amount = side);
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(1));
    schedule_begin_stage(sched, 0);
    for (int i = 0; i < stage->operand_count; i++)
        ADD_STEP(sched, PACK, ROLE_COLUMN, .amount = side, .operand = i, .routine = &transposed,
                 .lanes = target_lanes(sched->target));
    ADD_STEP(sched, LOOP, ROLE_OUTER);
    ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = target_lanes(sched->target));
    return true;
}

static bool choose_product(schedule *sched)
{
    const kernel_stage *first = sched->kernel->stages.items[0];
    const fused_node *last = schedule_stage(sched)->mapped.node;
    if (last && last->product && last->product->windows) {
        direct_schedule(sched);
        return true;
    }
    if (first->op != KERNEL_PRODUCT || sched->kernel->stages.count > 2)
        return false;
    matmul_schedule(sched);
    return true;
}

static bool choose_map(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    if (stage->op != KERNEL_MAP || sched->kernel->stages.count > 1)
        return false;
    if (stage->mapped.node->is_strided)
        add_tiles(sched, TASK_ELEMENTS / 4, sym_const(256));
    else
        add_tiles(sched, TASK_ELEMENTS, sym_const(TASK_ELEMENTS));
    cpu_add_pass(sched, 0);
    return true;
}

/* How many rows fit the L1 cache, counting the rows of every value in the kernel. */
static sym count_fitting_rows(const kernel_ir *kernel)
{
    sym row_bytes = sym_const(1);
    for (int i = 0; i < kernel->stages.count; i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        const fused_node *node = stage->mapped.node ? stage->mapped.node : stage->result.node;
        bool is_new = stage->mapped.node ? !stage->mapped.alias || node->product
                                         : i == 0 && stage->op == KERNEL_REDUCE;
        sym length = stage_extent(stage, ROLE_COLUMN);
        if (stage->axes[ROLE_COLUMN] == kernel->softmax.keys)
            length = sym_min(length, sym_const(kernel->target->key_block));
        length = sym_mul(length, stage_extent(stage, ROLE_OUTER));
        if (is_new)
            row_bytes = sym_add(row_bytes, sym_scale(length, (int64_t)dg_dtype_size(node->dtype)));
    }
    return sym_min(sym_div(sym_const(kernel->target->l1_bytes), row_bytes),
                   sym_const(MAX_TASK_ROWS));
}

/* Rounds the visible keys up to a whole iteration of the widest loop over them. */
static void add_skip(schedule *sched)
{
    const online_softmax *softmax = &sched->kernel->softmax;
    int lanes = target_lanes(sched->target);
    if (softmax->mask.operand.node)
        ADD_STEP(sched, SKIP, .axis = softmax->keys, .lanes = lanes,
                 .amount = sym_const((int64_t)WIDE_VECTORS * lanes));
}

/* With several blocks of keys, a task takes many rows, to amortise packing each block. */
static void add_key_blocks(schedule *sched, sym rows)
{
    const kernel_ir *kernel = sched->kernel;
    sym block = sym_const(sched->target->key_block);
    sym has_blocks = sym_gt(kernel->softmax.keys->extent, block);
    sym max = sym_const(MAX_ATTENTION_ROW_BLOCKS);
    sym many =
        sym_min(tiling_even_block(schedule_extent(sched, ROLE_ROW), rows, max), sym_mul(rows, max));
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_max(rows, sym_mul(has_blocks, many)));
    ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    sched->stage = kernel->stages.count - 2;
    matmul_add_buffer(sched);
    add_skip(sched);
    ADD_STEP(sched, KEY_BLOCKS, .amount = block, .axis = kernel->softmax.keys);
    if (ADD_STEP(sched, SPLIT, ROLE_ROW, .amount = rows))
        add_skip(sched);
}

static bool choose_attention(schedule *sched)
{
    const kernel_ir *kernel = sched->kernel;
    const kernel_stage *last = schedule_stage(sched);
    if (!last->mapped.node || !last->mapped.node->product)
        return false;
    int64_t tile_rows = register_tile_of(sched->target, last->mapped.node->product->dtype).rows;
    sym tiles = sym_max(sym_div(count_fitting_rows(kernel), sym_const(tile_rows)),
                        sym_const(MIN_ATTENTION_TILES));
    if (kernel->softmax.keys) {
        add_key_blocks(sched, sym_scale(tiles, tile_rows));
    } else {
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_scale(tiles, tile_rows));
        ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    }
    for (int i = 0; i < kernel->stages.count; i++) {
        const kernel_stage *stage = schedule_begin_stage(sched, i);
        if (stage->op != KERNEL_PRODUCT) {
            cpu_add_pass(sched, i);
            continue;
        }
        if (stage != kernel->softmax.product)
            matmul_add_buffer(sched);
        matmul_add_steps(sched, sym_const(0));
    }
    return true;
}

static void add_prefetch(schedule *sched, const fused_node *array, sym distance)
{
    if (array->storage == STORAGE_LOCAL ||
        !shape_same(&array->shape, &schedule_stage(sched)->mapped.node->shape))
        return;
    for (const schedule_step *step = sched->stages[sched->stage]; step; step = step->next)
        if (step->array == array)
            return;
    ADD_STEP(sched, PREFETCH, .amount = distance, .array = array);
}

/* A row kernel would stall on memory in its first and last stages, and leave the bus idle between.
 * So one stage prefetches what this task will write, and what the next task will read. */
static void add_prefetches(schedule *sched, sym rows)
{
    const fused_kernel *source = sched->kernel->source;
    sym row = sym_mul(schedule_extent(sched, ROLE_OUTER), schedule_extent(sched, ROLE_COLUMN));
    sym distance = sym_min(sym_mul(rows, row), sym_const(FURTHEST_PREFETCH));
    for (int i = 0; i < source->stages.count; i++) {
        const fused_stage *stage = source->stages.items[i];
        fused_read_vec reads = fused_stage_reads(sched->kernel->arena, stage, source->rows);
        for (int r = 0; r < reads.count; r++)
            if (reads.items[r].at_same_position)
                add_prefetch(sched, reads.items[r].node, distance);
        add_prefetch(sched, stage->node, sym_const(0));
    }
}

/* The map stage with the most computation, if that is enough to hide a prefetch; or -1. */
static int find_busiest_stage(const kernel_ir *kernel)
{
    int busiest = -1;
    int max = MIN_WIDE_CODE;
    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_node *node = kernel->stages.items[i]->mapped.node;
        if (node && !node->is_statistic && node->stage_code >= max) {
            busiest = i;
            max = node->stage_code;
        }
    }
    return busiest;
}

static bool choose_rows(schedule *sched)
{
    sched = reduce_in_chunks(sched);
    if (!sched)
        return true;
    sym rows = sym_max(count_fitting_rows(sched->kernel), sym_const(1));
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = rows);
    int busiest = find_busiest_stage(sched->kernel);
    for (int i = 0; i < sched->kernel->stages.count; i++) {
        cpu_add_pass(sched, i);
        if (i == busiest)
            add_prefetches(sched, rows);
    }
    return true;
}

/* Rules are tried in order. The last accepts every kernel. */
const schedule_rule cpu_rules[] = {
    {"ordered", choose_ordered}, {"bands", choose_bands},         {"squares", choose_squares},
    {"product", choose_product}, {"attention", choose_attention}, {"map", choose_map},
    {"rows", choose_rows},
};
