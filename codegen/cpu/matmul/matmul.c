/* Brings a matmul's operands into the form that the microkernel reads, and calls it. */
#include "codegen/cpu/matmul/matmul.h"

#include "base/error.h"
#include "codegen/cpu/transpose.h"

/* The part is identified by the offset of its first element. */
void matmul_begin_if_not_packed(loop_nest *nest, axis_role down, axis_role across)
{
    span rows = nest_span(nest, down);
    span columns = nest_span(nest, across);
    sym row = sym_add(sym_mul(nest->stage->axes[ROLE_BATCH]->index, rows.extent), rows.first);
    nest_begin_if_not_cached(nest, sym_add(sym_mul(row, columns.extent), columns.first));
}

int matmul_run(const kernel_stage *stage)
{
    return (int)(dg_dtype_size(stage->result.node->dtype) /
                 dg_dtype_size(stage->operands[0].node->dtype));
}

static bool has_partial_run(const kernel_stage *stage)
{
    return sym_known_divisor(stage_extent(stage, ROLE_DEPTH)) % matmul_run(stage) != 0;
}

bool matmul_reads_left_in_place(const kernel_ir *kernel, const kernel_stage *stage)
{
    position pos = stage->operands[0].pos;
    const fused_node *node = position_follow(stage->operands[0].node, &pos);
    if (!node->is_live || node->storage == STORAGE_NONE || has_partial_run(stage))
        return false;
    int first =
        node->storage == STORAGE_LOCAL ? shape_split(&node->shape, kernel->source->rows) : 0;
    sym offset = position_flatten(&pos, &node->shape, first, node->shape.rank);
    sym step = sym_const(1);
    /* A local value's offset is within its row. */
    sym stride = node->storage == STORAGE_LOCAL
                     ? shape_product(&node->shape, first, node->shape.rank)
                     : sym_const(0);
    sym row_step = sym_const(0);
    return position_take_step(&offset, stage->axes[ROLE_DEPTH]->index, &step) && sym_is(step, 1) &&
           position_take_step(&offset, stage->axes[ROLE_ROW]->index, &row_step) &&
           sym_known_divisor(sym_add(stride, row_step)) % matmul_run(stage) == 0;
}

memory_block matmul_find_left(loop_nest *nest)
{
    if (nest->packed[0].element.base)
        return nest->packed[0];
    position pos = nest->stage->operands[0].pos;
    const fused_node *node = position_follow(nest->stage->operands[0].node, &pos);
    memory_block left = {lower_locate(&nest->lower, node, &pos), .dtype = node->dtype};
    sym rest = left.element.offset;
    ENSURE(position_take_step(&rest, nest->stage->axes[ROLE_ROW]->index, &left.stride));
    return left;
}

static void copy_left_vector(void *context)
{
    loop_nest *nest = context;
    const kernel_operand *left = &nest->stage->operands[0];
    lower_store(&nest->lower, nest->packed[0].element.base, nest->packed[0].element.offset,
                lower_element(&nest->lower, left->node, &left->pos));
}

/* Fills the last run of each packed row with zeros. */
static void clear_row_ends(loop_nest *nest)
{
    if (!has_partial_run(nest->stage))
        return;
    lowering *lower = &nest->lower;
    span rows = nest_span(nest, ROLE_ROW);
    memory_block left = nest->packed[0];
    span_loop(lower, rows);
    sym end =
        sym_add(sym_mul(span_offset(rows), left.stride), stage_extent(nest->stage, ROLE_DEPTH));
    loop_store(lower->fn, lower_address(lower, left.element.base, left.dtype, end),
               loop_int(lower->fn, DG_INT32, 0), NULL);
    span_loop_end(lower, rows);
}

static void pack_rows(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    span rows = nest_span(nest, ROLE_ROW);
    span depth = nest_span(nest, ROLE_DEPTH);
    nest->packed[0] = nest_new_block(nest, nest->stage->operands[0].node->dtype,
                                     span_max_length(rows), step->amount, depth);
    matmul_begin_if_not_packed(nest, ROLE_ROW, ROLE_DEPTH);
    span_loop(lower, rows);
    lower->prefetched_row = sym_as_symbol(rows.index);
    span_vector_loop(lower, depth, sym_is(depth.extent, 1) ? 1 : target_lanes(nest->sched->target),
                     1, copy_left_vector, nest);
    lower->prefetched_row = NULL;
    span_loop_end(lower, rows);
    clear_row_ends(nest);
    loop_end(lower->fn);
}

static void pack_transposed_rows(loop_nest *nest, const schedule_step *step)
{
    matmul_begin_if_not_packed(nest, ROLE_ROW, ROLE_DEPTH);
    transposed.emit(nest, step);
    clear_row_ends(nest);
    loop_end(nest->lower.fn);
}

/* The current block of the right operand. An element of a panel is a run, in the dtype of the sums.
 */
typedef struct panels {
    loop_nest *nest;
    dg_dtype dtype;
    register_tile tile;
    span depth;
    span columns;
    int run;
    loop_value *height; /* In runs. */
    loop_value *count;
} panels;

static loop_value *count_runs(loop_function *fn, span depth, int run)
{
    loop_value *length = span_length(fn, depth);
    return run == 1
               ? length
               : loop_with_int(fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, length, run - 1), run);
}

static panels panels_of(loop_nest *nest, span (*span_in)(loop_nest *, axis_role))
{
    loop_function *fn = nest->lower.fn;
    dg_dtype dtype = nest->stage->result.node->dtype;
    panels right = {nest, dtype, register_tile_of(nest->sched->target, dtype),
                    span_in(nest, ROLE_DEPTH), .columns = span_in(nest, ROLE_COLUMN)};
    right.run = matmul_run(nest->stage);
    right.height = count_runs(fn, right.depth, right.run);
    right.count = loop_with_int(
        fn, LOOP_DIV,
        loop_with_int(fn, LOOP_ADD, span_length(fn, right.columns), right.tile.columns - 1),
        right.tile.columns);
    return right;
}

/* Where a column of the block starts in its panel. */
static loop_value *packed_column(const panels *right, loop_value *column)
{
    loop_function *fn = right->nest->lower.fn;
    loop_value *in_panel = loop_with_int(fn, LOOP_AND, column, right->tile.columns - 1);
    loop_value *start =
        loop_fma(fn, loop_binary(fn, LOOP_SUB, column, in_panel), right->height, in_panel);
    return loop_address(fn, right->nest->packed[1].element.base, right->dtype, start);
}

static void pack_vector(void *context)
{
    const panels *right = context;
    lowering *lower = &right->nest->lower;
    const kernel_operand *source = &right->nest->stage->operands[1];
    int last = source->node->shape.rank - 1;
    loop_value *value = tile_read_run(lower, source->node, source->pos,
                                      (depth_axes){last - 1, last}, right->depth.index, right->run);
    loop_value *start = packed_column(right, lower_scalar(lower, span_offset(right->columns)));
    sym down = sym_scale(span_offset(right->depth), right->tile.columns / right->run);
    loop_store(lower->fn, lower_address(lower, start, right->dtype, down),
               loop_splat(lower->fn, value, lower->lanes), NULL);
}

static void open_runs(const panels *right)
{
    lowering *lower = &right->nest->lower;
    span depth = right->depth;
    lower_set_index(lower, depth.index,
                    loop_for(lower->fn, LOOP_SERIAL, depth.begin, depth.end, right->run));
}

static void pack_columns(void *context)
{
    const panels *right = context;
    open_runs(right);
    pack_vector(context);
    loop_end(right->nest->lower.fn);
}

/* The padding of the last panel is never used, but stale denormals in it would be slow. */
static void clear_last_panel(const panels *right)
{
    loop_function *fn = right->nest->lower.fn;
    loop_value *size = loop_with_int(fn, LOOP_MUL, right->height, right->tile.columns);
    loop_value *end = loop_binary(fn, LOOP_MUL, right->count, size);
    loop_value *rest = loop_with_int(fn, LOOP_AND, right->columns.end, right->tile.columns - 1);
    loop_if(fn, loop_with_int(fn, LOOP_NE, rest, 0));
    loop_value *offset =
        loop_for(fn, LOOP_VECTOR, loop_binary(fn, LOOP_SUB, end, size), end, right->tile.lanes);
    loop_store(fn, loop_address(fn, right->nest->packed[1].element.base, right->dtype, offset),
               loop_splat(fn, loop_int(fn, right->dtype, 0), right->tile.lanes), NULL);
    loop_end(fn);
    loop_end(fn);
}

/* Contiguous rows are read along their length. Otherwise each column is located once, and read
 * through its whole depth. */
static void pack_in_order(panels *right)
{
    lowering *lower = &right->nest->lower;
    if (sym_known_divisor(right->columns.extent) % right->tile.columns != 0)
        clear_last_panel(right);
    if (matmul_has_contiguous_rows(right->nest->stage->operands[1].node)) {
        open_runs(right);
        lower->prefetched_row = sym_as_symbol(right->depth.index);
        span_vector_loop(lower, right->columns, right->tile.lanes, 1, pack_vector, right);
        lower->prefetched_row = NULL;
        loop_end(lower->fn);
    } else {
        span_vector_loop(lower, right->columns, right->tile.lanes, 1, pack_columns, right);
    }
}

/* A transposed strip may write past its panel's depth. The next panel then overwrites that. */
static void pack_panels(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    panels right = panels_of(nest, nest_unskipped_span); /* Other rows may need the skipped keys. */
    int width = right.tile.columns;
    sym elements = sym_mul(lower_round_up(span_max_length(right.columns), width),
                           sym_ceil_div(span_max_length(right.depth), sym_const(right.run)));
    nest->packed[1].element.base = lower_scratch(
        &nest->lower, right.dtype, sym_offset(elements, (int64_t)right.tile.lanes * width));
    matmul_begin_if_not_packed(nest, ROLE_DEPTH, ROLE_COLUMN);
    loop_if(fn, loop_with_int(fn, LOOP_NE, right.height, 0));
    if (nest->stage->operands[1].contiguous_axis == nest->stage->axes[ROLE_DEPTH]) {
        loop_value *column = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                                      loop_with_int(fn, LOOP_MUL, right.count, width), step->lanes);
        transpose_strip(nest, step, column, packed_column(&right, column), loop_index(fn, width));
        loop_end(fn);
    } else {
        pack_in_order(&right);
    }
    loop_end(fn);
    loop_end(fn);
}

void matmul_call(loop_nest *nest, const microkernel_config *config, loop_value *const *arguments,
                 int count)
{
    const microkernel_config *kept = ARENA_COPY(scratch(), microkernel_config, config, 1);
    loop_call(nest->lower.fn, lower_argument(&nest->lower, ARGUMENT_MICROKERNEL, kept), arguments,
              count);
}

static void call_microkernel(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    panels right = panels_of(nest, nest_span);
    loop_value *packed = nest->packed[1].element.base;
    const packed_weights *weights = packed ? NULL : nest->stage->operands[1].weights;
    microkernel_config config = {matmul_microkernel,
                                 format_of_varying(nest->sched->target, nest->stage->result.node),
                                 right.dtype,
                                 right.dtype,
                                 right.dtype,
                                 IR_ADD,
                                 right.tile.rows,
                                 right.tile.lanes,
                                 right.tile.columns / right.tile.lanes,
                                 .run = 1};
    if (weights) {
        config.format = weights->layout.format;
        config.weight = weights->from.source->dtype;
        packed = lower_address(lower, lower_argument(lower, ARGUMENT_WEIGHTS, weights),
                               config.weight, sym_mul(right.columns.first, right.depth.extent));
    }
    memory_block left = matmul_find_left(nest);
    ENSURE(sym_known_divisor(left.stride) % right.run == 0 &&
           (weights || config.format->run == right.run));
    loop_value *arguments[MICROKERNEL_PARAMETER_COUNT] = {
        [MICROKERNEL_LEFT] = nest_block_start(nest, left, ROLE_DEPTH),
        [MICROKERNEL_RIGHT] = packed,
        [MICROKERNEL_LEFT_STRIDE] = lower_scalar(lower, sym_div(left.stride, sym_const(right.run))),
        [MICROKERNEL_ROWS] = span_length(fn, nest_span(nest, ROLE_ROW)),
        [MICROKERNEL_DEPTH] = right.height,
        [MICROKERNEL_PANEL_DEPTH] =
            count_runs(fn, nest_unskipped_span(nest, ROLE_DEPTH), right.run),
        [MICROKERNEL_PANELS] = right.count,
        [MICROKERNEL_CONTINUES] = right.depth.begin,
        [MICROKERNEL_PREFETCHES] = loop_index(fn, weights != NULL),
    };
    matmul_set_epilogue(nest, step->stage, arguments);
    matmul_call(nest, &config, arguments, MICROKERNEL_PARAMETER_COUNT);
}

const step_routine matmul_rows = {"rows", pack_rows};
const step_routine matmul_transposed_rows = {"transposed rows", pack_transposed_rows};
const step_routine matmul_panels = {"panels", pack_panels};
const step_routine matmul_register_tiles = {"register tiles", call_microkernel};
