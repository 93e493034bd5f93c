#include "codegen/cpu/transpose.h"

#define MAX_LANES 16

typedef struct strip {
    loop_nest *nest;
    kernel_operand source;
    loop_value *fiber; /* Where the current column goes. */
    sym row;
} strip;

static void read_vector(void *context)
{
    const strip *reading = context;
    lowering *lower = &reading->nest->lower;
    const kernel_operand *source = &reading->source;
    bool is_result = source->node == reading->nest->stage->mapped.node;
    lower_store(lower, reading->fiber, reading->row,
                (is_result ? lower_compute : lower_element)(lower, source->node, &source->pos));
}

/* A span of the same length that begins at 0, since vectors must be aligned and a block may not
 * be. */
static span from_zero(lowering *lower, span over)
{
    if (sym_is(over.block, 0))
        return over;
    sym length = lower_bind(lower, "length", span_length(lower->fn, over),
                            sym_offset(span_max_length(over), 1));
    return span_whole(lower, position_new_index(lower->env, "along", length), length);
}

static loop_value *row_at(loop_function *fn, loop_value *start, dg_dtype dtype, loop_value *row,
                          loop_value *stride)
{
    return loop_address(fn, start, dtype, loop_binary(fn, LOOP_MUL, row, stride));
}

/* Each round swaps the blocks off the diagonal of every square of one size. */
static void transpose_square(loop_function *fn, loop_value **vectors, int lanes)
{
    for (int width = lanes / 2; width > 0; width /= 2) {
        for (int i = 0; i < lanes; i++) {
            if (i & width)
                continue;
            loop_value *upper = vectors[i];
            vectors[i] = loop_interleave(fn, upper, vectors[i + width], width, false);
            vectors[i + width] = loop_interleave(fn, upper, vectors[i + width], width, true);
        }
    }
}

void transpose_strip(loop_nest *nest, const schedule_step *step, loop_value *first, loop_value *to,
                     loop_value *stride)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    kernel_operand source = nest->stage->operands[step->operand];
    dg_dtype dtype = source.node->dtype;
    int lanes = step->lanes;
    bool is_panel = nest->stage->op == KERNEL_PRODUCT && step->operand == 1;
    span block = is_panel ? nest_unskipped_span(nest, ROLE_DEPTH)
                          : nest_span_of(nest, source.contiguous_axis);
    span columns = (is_panel ? nest_unskipped_span : nest_span)(nest, step->role);
    dg_dtype moved = is_panel ? nest->stage->result.node->dtype : dtype;
    int run = (int)(dg_dtype_size(moved) / dg_dtype_size(dtype));
    int vector_elements = lanes * run;
    /* One vector of padding avoids cache set conflicts between the fibers. */
    sym length =
        sym_offset(lower_round_up(span_max_length(block), vector_elements), vector_elements);
    loop_value *fibers = lower_scratch(lower, dtype, sym_scale(length, lanes));
    loop_value *pitch = lower_scalar(lower, length);
    span rows = from_zero(lower, block);
    source.pos = position_substitute(source.pos, block.index, sym_add(block.first, rows.index));

    loop_value *fiber = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, lanes), 1);
    loop_value *column =
        loop_binary(fn, LOOP_ADD, loop_binary(fn, LOOP_ADD, columns.begin, first), fiber);
    lower_set_index(lower, columns.index,
                    loop_min(fn, column, loop_with_int(fn, LOOP_SUB, columns.end, 1)));
    lower->prefetched_row = nest->stage->op == KERNEL_PRODUCT ? sym_as_symbol(columns.index) : NULL;
    span_vector_loop(lower, rows, lanes, 1, read_vector,
                     &(strip){nest, source, row_at(fn, fibers, dtype, fiber, pitch), rows.index});
    lower->prefetched_row = NULL;
    loop_end(fn);

    lower_open_scope(lower);
    loop_value *row = loop_for(fn, LOOP_VECTOR, rows.begin, rows.end, vector_elements);
    loop_value *vectors[MAX_LANES];
    for (int i = 0; i < lanes; i++) {
        loop_value *from = row_at(fn, fibers, dtype, loop_index(fn, i), pitch);
        vectors[i] = loop_load(fn, loop_address(fn, from, dtype, row), moved, lanes, NULL);
    }
    transpose_square(fn, vectors, lanes);
    to = row_at(fn, to, dtype, row, stride);
    for (int i = 0; i < lanes; i++)
        loop_store(fn, row_at(fn, to, moved, loop_index(fn, i), stride), vectors[i], NULL);
    loop_end(fn);
    loop_end(fn);
}

static void pack_transposed(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_operand *source = &nest->stage->operands[step->operand];
    dg_dtype dtype = source->node->dtype;
    span rows = nest_span_of(nest, source->contiguous_axis);
    span columns = nest_span(nest, step->role);
    memory_ref block = {
        lower_scratch(lower, dtype,
                      sym_mul(lower_round_up(span_max_length(rows), step->lanes), step->amount)),
        sym_add(sym_mul(span_offset(rows), step->amount), span_offset(columns))};
    nest->packed[step->operand] = (memory_block){block, dtype, step->amount};
    loop_value *first =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), span_length(fn, columns), step->lanes);
    transpose_strip(nest, step, first, loop_address(fn, block.base, dtype, first),
                    lower_scalar(lower, step->amount));
    loop_end(fn);
}

const step_routine transposed = {"transposed", pack_transposed};
