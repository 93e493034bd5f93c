/* Chooses a matmul's blocks, and how its operands reach the microkernel. */
#include "codegen/cpu/schedule.h"

#include "codegen/cpu/matmul/matmul.h"

/* The register tiles of rows in a task. */
#define MIN_BLOCK_TILES 8
#define MAX_BLOCK_TILES 24

/* In elements: how much of a right operand's depth is packed at a time in a call. */
#define MAX_BLOCK_DEPTH 16384

/* A right operand that is not prepacked is split into pairs of panels. A pair is a multiple of
 * WIDE_VECTORS vectors wide. */
#define MAX_BLOCK_PAIRS 2

/* With so few rows, reading the right operand is most of the work. Its blocks are then wide and
 * shallow, to follow its order in memory. */
#define FEW_ROWS 24
#define FEW_ROWS_PAIRS 4
#define FEW_ROWS_DEPTH 32

/* With even fewer rows, as in attention to a KV cache, the right operand is not packed at all. */
#define MAX_UNPACKED_ROWS 3
#define UNPACKED_PAIRS 8

/* In elements. A KV cache is in small pages, and hardware prefetching stops at the end of each. */
#define UNPACKED_PREFETCH 2048

/* The depth to decode at a time, so that the decoded weights stay in the L1 cache. */
#define DECODED_DEPTH 128

/* Each thread quantises the rows that it multiplies, so threads gain by taking different rows. */
#define MAX_ROUNDED_TILES 12

static register_tile tile_of(const schedule *sched)
{
    return register_tile_of(sched->target, schedule_stage(sched)->result.node->dtype);
}

/* How many strips of that width and the whole depth fill half of the L2 cache. */
static sym count_fitting(const schedule *sched, int width, int64_t min_count, int64_t max)
{
    int64_t size = (int64_t)dg_dtype_size(schedule_stage(sched)->result.node->dtype);
    sym fitting = sym_div(sym_const(sched->target->l2_bytes / 2 / width / size),
                          sym_max(schedule_extent(sched, ROLE_DEPTH), sym_const(1)));
    return sym_min(sym_max(fitting, sym_const(min_count)), sym_const(max));
}

/* The rows are padded by a panel, since a power-of-two stride would cause cache set conflicts. */
void matmul_add_buffer(schedule *sched)
{
    int panel = tile_of(sched).columns;
    ADD_STEP(sched, BUFFER, .dtype = schedule_stage(sched)->result.node->dtype,
             .amount =
                 sym_offset(lower_round_up(schedule_max_extent(sched, ROLE_COLUMN), panel), panel));
}

/* Reads the right operand in place, along its rows or along its columns. */
static void add_unpacked_steps(schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    dg_dtype dtype = stage->result.node->dtype;
    int lanes = tile_of(sched).lanes;
    if (stage->operands[1].contiguous_axis == stage->axes[ROLE_COLUMN]) {
        ADD_STEP(sched, SPLIT, ROLE_DEPTH, .amount = sym_const(DEPTH_AT_A_TIME));
        ADD_STEP(sched, LOOP, ROLE_ROW);
        ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = lanes, .vectors = WIDE_VECTORS);
        ADD_STEP(sched, ACCUMULATE, .dtype = dtype);
        ADD_STEP(sched, LOOP, ROLE_DEPTH);
    } else {
        ADD_STEP(sched, LOOP, ROLE_COLUMN);
        ADD_STEP(sched, LOOP, ROLE_ROW);
        ADD_STEP(sched, ACCUMULATE, .dtype = dtype, .lanes = lanes);
        ADD_STEP(sched, VECTORIZE, ROLE_DEPTH, .lanes = lanes, .vectors = WIDE_VECTORS);
    }
    ADD_STEP(sched, PREFETCH, .operand = 1, .amount = sym_const(UNPACKED_PREFETCH));
}

static bool quantizes_left(const schedule *sched)
{
    const kernel_stage *stage = schedule_stage(sched);
    const packed_weights *weights = stage->operands[1].weights;
    return weights && weights->layout.format->bits && stage->result.node->ir->may_quantize_left &&
           weights->from.blocks.precision == DG_FLOAT32 && target_multiplies_bytes(sched->target);
}

static void add_block_quantized_steps(schedule *sched)
{
    if (quantizes_left(sched))
        ADD_STEP(sched, PACK, .routine = &matmul_rounded_rows);
    ADD_STEP(sched, SPLIT, ROLE_COLUMN, .amount = sym_const(tile_of(sched).columns));
    if (!quantizes_left(sched)) {
        ADD_STEP(sched, SPLIT, ROLE_DEPTH, .amount = sym_const(DECODED_DEPTH));
        ADD_STEP(sched, PACK, .operand = 1, .routine = &matmul_decoded_panel);
    }
    ADD_STEP(sched, MICROKERNEL,
             .routine = quantizes_left(sched) ? &matmul_byte_tiles : &matmul_register_tiles);
}

void matmul_add_steps(schedule *sched, sym depth_block)
{
    const kernel_stage *stage = schedule_stage(sched);
    const kernel_operand *right = &stage->operands[1];
    int lanes = tile_of(sched).lanes;
    int run = matmul_run(stage);
    sym depth = schedule_max_extent(sched, ROLE_DEPTH);
    if (stage->operands[0].contiguous_axis == stage->axes[ROLE_ROW])
        ADD_STEP(sched, PACK, ROLE_DEPTH, .routine = &matmul_transposed_rows, .lanes = lanes,
                 .amount = sym_offset(lower_round_up(depth, lanes), lanes));
    else if (!matmul_reads_left_in_place(sched->kernel, stage))
        ADD_STEP(sched, PACK, .routine = &matmul_rows,
                 .amount = run == 1 ? depth : sym_offset(lower_round_up(depth, run), run));

    if (right->weights && right->weights->layout.format->bits) {
        add_block_quantized_steps(sched);
        return;
    }
    sym is_unpacked = sym_le(stage_extent(stage, ROLE_ROW), sym_const(MAX_UNPACKED_ROWS));
    if (right->contiguous_axis && dtype_is_float(right->node->dtype) && !sym_is(is_unpacked, 0)) {
        schedule_step *choice =
            sym_is(is_unpacked, 1) ? NULL : ADD_STEP(sched, WHEN, .amount = is_unpacked);
        add_unpacked_steps(sched);
        if (!choice)
            return;
        sched->end = &choice->otherwise;
    }
    if (!sym_is(depth_block, 0))
        ADD_STEP(sched, SPLIT, ROLE_DEPTH, .amount = depth_block);
    if (!right->weights)
        ADD_STEP(sched, PACK, ROLE_COLUMN, .operand = 1, .routine = &matmul_panels, .lanes = lanes);
    ADD_STEP(sched, MICROKERNEL, .routine = &matmul_register_tiles);
}

/* A block of left rows stays in the cache while all the prepacked weights are read. If the right
 * operand must be packed in each call, it is the one that stays. Either way, threads split the
 * columns when the rows are few. */
void matmul_schedule(schedule *sched)
{
    sched->stage = 0;
    const kernel_operand *right = &schedule_stage(sched)->operands[1];
    register_tile tile = tile_of(sched);
    sym rows = schedule_extent(sched, ROLE_ROW);
    sym row_block =
        tiling_even_block(rows, sym_const(tile.rows),
                          count_fitting(sched, tile.rows, MIN_BLOCK_TILES, MAX_BLOCK_TILES));
    sym depth_block = sym_const(0);
    if (quantizes_left(sched))
        row_block = tiling_even_block(rows, sym_const(matmul_byte_tile_rows(sched->target)),
                                      sym_const(MAX_ROUNDED_TILES));
    if (right->weights) {
        /* Threads wait for each launch's last task, so tasks are narrow unless rows are few. With
         * quantised weights a launch is short, so its tasks are always narrow, to balance the
         * threads. */
        sym is_wide =
            right->weights->layout.format->bits ? sym_const(0) : sym_le(rows, sym_const(FEW_ROWS));
        ADD_STEP(sched, PARALLEL, ROLE_COLUMN,
                 .amount = sym_scale(sym_offset(is_wide, 1), INT64_C(2) * tile.columns));
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = row_block);
    } else {
        sym is_wide = matmul_has_contiguous_rows(right->node) ? sym_le(rows, sym_const(FEW_ROWS))
                                                              : sym_const(0);
        sym is_widest = sym_and(is_wide, sym_le(rows, sym_const(MAX_UNPACKED_ROWS)));
        int pair = 2 * tile.columns;
        sym pairs =
            sym_max(sym_scale(is_wide, FEW_ROWS_PAIRS), sym_scale(is_widest, UNPACKED_PAIRS));
        pairs = sym_max(pairs, count_fitting(sched, pair, 1, MAX_BLOCK_PAIRS));
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = row_block);
        ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = sym_scale(pairs, pair));
        depth_block = sym_select(is_wide, sym_const(FEW_ROWS_DEPTH), sym_const(MAX_BLOCK_DEPTH));
    }
    ADD_STEP(sched, PARALLEL, ROLE_BATCH, .amount = sym_const(1));
    schedule_begin_stage(sched, 0);
    bool is_in_registers = matmul_epilogue_fits_registers(sched->kernel);
    if (!is_in_registers)
        matmul_add_buffer(sched);
    matmul_add_steps(sched, depth_block);
    (is_in_registers ? cpu_skip_pass : cpu_add_pass)(sched, 1);
}
