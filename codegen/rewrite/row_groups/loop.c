#include "codegen/rewrite/row_groups/loop.h"

#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "ir/axes.h"
#include "ir/calls.h"

void row_loop_new_symbols(sym_env *env, sym rows, sym length, sym symbols[RT_GROUP_SYMBOLS])
{
    int64_t max_rows = int_max(sym_range_of(rows).max, 1);
    sym_range row = sym_range_of(length);
    int64_t min_count = row.min > 0;
    int64_t max = int_max(sym_range_of(sym_mul(rows, length)).max, row.max);
    const sym_range ranges[RT_GROUP_SYMBOLS] = {
        [RT_GROUP_FIRST_ROW] = {0, INT64_MAX},         [RT_GROUP_ROWS] = {1, max_rows},
        [RT_GROUP_EARLIER_POSITIONS] = {0, INT64_MAX}, [RT_GROUP_POSITIONS] = {min_count, max},
        [RT_GROUP_FIRST_POSITION] = {0, row.max},
    };
    for (int i = 0; i < RT_GROUP_SYMBOLS; i++)
        symbols[i] = sym_new_unbacked(env, ranges[i]);
}

row_loop row_loop_begin(ir_graph *outer, const sym symbols[RT_GROUP_SYMBOLS], ir_node *needed)
{
    row_loop loop = {outer, ir_graph_like(outer->arena, outer), .has_positions = needed != NULL};
    memcpy(loop.symbols, symbols, sizeof loop.symbols);
    ir_graph *body = loop.body;
    body->is_body = true;
    body->requirements = (ir_check_vec){0};
    body->parameters = (sym_symbol_vec){0};
    for (int i = 0; i < outer->parameters.count; i++)
        VEC_PUSH(body->arena, &body->parameters, outer->parameters.items[i]);
    for (int i = 0; i < RT_GROUP_SYMBOLS; i++)
        VEC_PUSH(body->arena, &body->parameters, sym_as_symbol(symbols[i]));
    body->hidden_parameters += RT_GROUP_SYMBOLS;
    if (needed)
        (void)row_loop_capture(&loop, needed);
    return loop;
}

ir_node *row_loop_capture(row_loop *loop, ir_node *outer)
{
    ENSURE(outer->graph == loop->outer);
    void **known = map_at_pointer(loop->body->arena, &loop->inputs, outer);
    if (!*known) {
        VEC_PUSH(loop->body->arena, &loop->captured, outer);
        *known = ir_input(loop->body, outer->dtype, &outer->shape);
    }
    return *known;
}

static ir_node **add_region(row_loop *loop, const sym integers[RT_ROWS_INTEGERS], sym length)
{
    ir_graph *outer = loop->outer;
    const ir_node_vec *outputs = &loop->body->outputs;
    ir_graph_prune(loop->body);
    ir_region region = {{.is_loop = true,
                         .operand_count = loop->captured.count,
                         .result_count = outputs->count,
                         .skips_padding = loop->has_positions,
                         .is_over_rows = true},
                        .bodies = {loop->body}};
    for (int i = 0; i < RT_ROWS_INTEGERS; i++)
        VEC_PUSH(outer->arena, &region.integers, integers[i]);
    for (int i = 0; i < loop->body->parameters.count; i++)
        VEC_PUSH(outer->arena, &region.integers,
                 i < outer->parameters.count ? outer->parameters.items[i]->self : sym_const(0));
    bool has_checks = false;
    for (int id = 0; id < loop->body->nodes.count; id++)
        has_checks |= loop->body->nodes.items[id]->op == IR_CHECK_INDEX;
    ir_node draft = {.op = IR_REGION,
                     .dtype = DG_BOOL,
                     .shape.rank = 1,
                     .operand_count = loop->captured.count,
                     .is_optional = !has_checks,
                     .region = ARENA_COPY(outer->arena, ir_region, &region, 1)};
    ir_type *types = ARENA_ARRAY(scratch(), ir_type, outputs->count);
    for (int i = 0; i < outputs->count; i++) {
        types[i] = (ir_type){outputs->items[i]->dtype, outputs->items[i]->shape};
        types[i].shape.sizes[0] = length;
    }
    return ir_add_results(ir_copy(outer, &draft, loop->captured.items), types, outputs->count,
                          sym_symbol_count(outer->env));
}

/* An output starts where the last group's ended, and a GPU's kernels take every buffer to be
 * aligned. So each index of the first axis must have a multiple of that many bytes. */
static ir_node *with_aligned_items(ir_node *output)
{
    int64_t unit = RT_GPU_ALIGNMENT / (int64_t)dg_dtype_size(output->dtype);
    dg_shape flat = {
        2, {output->shape.sizes[0], shape_product(&output->shape, 1, output->shape.rank)}};
    if (sym_known_divisor(flat.sizes[1]) % unit == 0)
        return output;
    sym rounded = sym_scale(sym_ceil_div(flat.sizes[1], sym_const(unit)), unit);
    return ir_pad(ir_reshape(output, &flat), (sym[2]){0},
                  (sym[]){sym_const(0), sym_sub(rounded, flat.sizes[1])},
                  ir_int(output->graph, output->dtype, 0));
}

ir_node **row_loop_end(row_loop *loop, const sym integers[RT_ROWS_INTEGERS], sym length,
                       bool is_for_gpu)
{
    ir_node_vec *outputs = &loop->body->outputs;
    ir_node **unpadded = ARENA_COPY(scratch(), ir_node *, outputs->items, outputs->count);
    for (int i = 0; is_for_gpu && i < outputs->count; i++)
        outputs->items[i] = with_aligned_items(unpadded[i]);
    ir_node **results = add_region(loop, integers, length);
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->items[i] == unpadded[i])
            continue;
        dg_shape sizes = unpadded[i]->shape;
        sizes.sizes[0] = length;
        sym width = shape_product(&sizes, 1, sizes.rank);
        results[i] = ir_reshape(ir_slice(results[i], 1, sym_const(0), width, sym_const(1)), &sizes);
    }
    return results;
}
