#include "codegen/nvptx/staging.h"

#include "base/integer.h"

#define COPY_BYTES 16
#define LEAST_LINE_PADDING 8

/* The half that the operand is only cast from, or else its own dtype. */
static dg_dtype source_dtype(const fused_node *operand)
{
    while (fused_is_inline_view(operand))
        operand = operand->operands[0];
    bool is_cast = operand->is_live && operand->storage == STORAGE_NONE && fused_widens(operand);
    return is_cast ? operand->operands[0]->dtype : operand->dtype;
}

dg_dtype staging_dtype(const kernel_stage *product)
{
    dg_dtype left = source_dtype(product->operands[0].node);
    return left == source_dtype(product->operands[1].node) ? left : product->result.node->dtype;
}

static int copy_length(const staged_operand *operand)
{
    return COPY_BYTES / (int)dg_dtype_size(operand->dtype);
}

staged_operand staging_plan(loop_nest *nest, bool is_right, int lines)
{
    const kernel_stage *stage = nest->stage;
    dg_dtype dtype = staging_dtype(stage);
    kernel_operand source = stage->operands[is_right];
    source.node = position_follow(source.node, &source.place);
    if (source.node->dtype != dtype)
        source.node = position_follow(source.node->operands[0], &source.place);
    staged_operand operand = {nest,
                              source,
                              stage->axes[is_right ? ROLE_COLUMN : ROLE_ROW],
                              is_right,
                              dtype,
                              lines,
                              .depth = PANEL_DEPTH_BYTES / (int)dg_dtype_size(dtype),
                              .runs_deep = !is_right};
    if (!fused_is_array(source.node))
        return operand;
    const shape *sizes = &source.node->shape;
    sym offset = position_flatten(&source.place, sizes, 0, sizes->rank);
    bool runs_deep = position_take_unit_step(&offset, stage->axes[ROLE_DEPTH]->index);
    if (!runs_deep && !position_take_unit_step(&offset, operand.line_axis->index))
        return operand;
    operand.runs_deep = runs_deep;
    sym run = runs_deep ? stage_extent(stage, ROLE_DEPTH) : operand.line_axis->extent;
    operand.is_copied = sym_known_divisor(run) % copy_length(&operand) == 0 &&
                        sym_known_divisor(offset) % copy_length(&operand) == 0;
    return operand;
}

loop_value *staging_address(const staged_operand *operand, loop_value *panel, loop_value *line,
                            loop_value *depth)
{
    loop_function *fn = operand->nest->lower.fn;
    int padding = PANEL_PADDING_BYTES / (int)dg_dtype_size(operand->dtype);
    int64_t pitch = operand->runs_deep ? operand->depth + padding
                                       : operand->lines + int_max(padding, LEAST_LINE_PADDING);
    loop_value *offset = loop_fma(fn, operand->runs_deep ? line : depth, loop_index(fn, pitch),
                                  operand->runs_deep ? depth : line);
    return loop_address(fn, panel, operand->dtype, offset);
}

static void fetch(const staged_operand *operand, loop_value *to)
{
    lowering *lower = &operand->nest->lower;
    const kernel_operand *source = &operand->source;
    if (operand->is_copied) {
        memory_place from = lower_locate(lower, source->node, &source->place);
        loop_copy_later(lower->fn, to, lower_address(lower, from.base, operand->dtype, from.offset),
                        loop_int(lower->fn, DG_BOOL, 1));
    } else {
        loop_store(lower->fn, to, lower_element(lower, source->node, &source->place), NULL);
    }
}

void staging_fill(const staged_operand *operand, loop_value *panel, loop_value *first_depth)
{
    lowering *lower = &operand->nest->lower;
    loop_function *fn = lower->fn;
    span lines = nest_span_of(operand->nest, operand->line_axis);
    span depths = nest_span(operand->nest, ROLE_DEPTH);
    int length = operand->is_copied ? copy_length(operand) : 1;
    int run = operand->runs_deep ? operand->depth : operand->lines;
    loop_value *own = loop_with_int(fn, LOOP_MUL, team_member(fn, RT_GPU_THREADS), length);
    loop_value *element =
        loop_for(fn, LOOP_SERIAL, own, loop_index(fn, (int64_t)operand->lines * operand->depth),
                 RT_GPU_THREADS * length);
    loop_value *along = loop_with_int(fn, LOOP_AND, element, run - 1);
    loop_value *across = loop_with_int(fn, LOOP_SHR, element, __builtin_ctz((unsigned)run));
    loop_value *line = operand->runs_deep ? across : along;
    loop_value *depth = operand->runs_deep ? along : across;
    loop_value *to = staging_address(operand, panel, line, depth);
    line = loop_binary(fn, LOOP_ADD, lines.begin, line);
    depth = loop_binary(fn, LOOP_ADD, first_depth, depth);
    lower_set_index(lower, lines.index, line);
    lower_set_index(lower, depths.index, depth);

    loop_value *is_inside = loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, line, lines.end),
                                        loop_binary(fn, LOOP_LT, depth, depths.end));
    loop_if(fn, is_inside);
    fetch(operand, to);
    loop_end(fn);
    loop_if(fn, loop_with_int(fn, LOOP_EQ, is_inside, 0));
    loop_store(fn, to, loop_splat(fn, loop_int(fn, operand->dtype, 0), length), NULL);
    loop_end(fn);
    loop_end(fn);
}
