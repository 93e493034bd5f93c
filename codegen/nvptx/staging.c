#include "codegen/nvptx/staging.h"

#include "base/integer.h"

#define COPY_BYTES 16
#define LEAST_LINE_PADDING 8

typedef struct node_place {
    const fused_node *node;
    position place;
} node_place;

dg_dtype staging_source_dtype(const fused_node *operand)
{
    while (fused_is_inline_view(operand))
        operand = operand->operands[0];
    bool is_cast = operand->is_live && operand->storage == STORAGE_NONE && fused_widens(operand);
    return is_cast ? operand->operands[0]->dtype : operand->dtype;
}

static sym line_count(const staged_operand *operand)
{
    const shape *sizes = &operand->product->shape;
    return operand->is_right ? sizes->sizes[sizes->rank - 1] : operand->plan->tiles.rows;
}

/* The node that holds an element in the panel's dtype, and where. */
static node_place find_element(const staged_operand *operand, sym line, sym depth)
{
    const schedule *plan = operand->plan;
    const fused_node *product = operand->product;
    int rank = product->shape.rank;
    node_place at = {.node = product->operands[operand->is_right]};
    if (operand->is_right) {
        if (!product->shares_right)
            position_unflatten(&at.place, &product->shape, 0, rank - 2, plan->batch);
        at.place.at[rank - 2] = depth;
        at.place.at[rank - 1] = line;
    } else {
        position_unflatten(&at.place, &product->shape, 0, rank - 1,
                           sym_add(sym_mul(plan->batch, plan->tiles.rows), line));
        at.place.at[rank - 1] = depth;
    }
    at.node = position_follow(at.node, &at.place);
    if (at.node->dtype != operand->dtype)
        at.node = position_follow(at.node->operands[0], &at.place);
    return at;
}

static int copy_length(const staged_operand *operand)
{
    return COPY_BYTES / (int)dg_dtype_size(operand->dtype);
}

staged_operand staging_plan(schedule *plan, const fused_node *product, bool is_right,
                            dg_dtype dtype)
{
    staged_operand operand = {plan,
                              product,
                              is_right,
                              dtype,
                              .lines = is_right ? PRODUCT_TILE : (int)plan->tiles.row_block.value,
                              .depth = PANEL_DEPTH_BYTES / (int)dg_dtype_size(dtype),
                              .runs_deep = !is_right};
    sym line = position_new_index(plan->lower.env, "line", line_count(&operand));
    sym depth = position_new_index(plan->lower.env, "depth", fused_depth(product));
    node_place at = find_element(&operand, line, depth);
    if (!fused_is_array(at.node))
        return operand;
    sym offset = position_flatten(&at.place, &at.node->shape, 0, at.node->shape.rank);
    bool runs_deep = position_take_unit_step(&offset, depth);
    if (!runs_deep && !position_take_unit_step(&offset, line))
        return operand;
    operand.runs_deep = runs_deep;
    sym run = runs_deep ? fused_depth(product) : line_count(&operand);
    operand.is_copied = sym_known_divisor(run) % copy_length(&operand) == 0 &&
                        sym_known_divisor(offset) % copy_length(&operand) == 0;
    return operand;
}

loop_value *staging_address(const staged_operand *operand, loop_value *panel, loop_value *line,
                            loop_value *depth)
{
    loop_function *fn = operand->plan->lower.fn;
    int padding = PANEL_PADDING_BYTES / (int)dg_dtype_size(operand->dtype);
    int64_t pitch = operand->runs_deep ? operand->depth + padding
                                       : operand->lines + int_max(padding, LEAST_LINE_PADDING);
    loop_value *offset = loop_fma(fn, operand->runs_deep ? line : depth, loop_index(fn, pitch),
                                  operand->runs_deep ? depth : line);
    return loop_address(fn, panel, operand->dtype, offset);
}

static void fetch(const staged_operand *operand, loop_value *to, loop_value *line,
                  loop_value *depth)
{
    lowering *lower = &operand->plan->lower;
    sym line_index = lower_bind(lower, "line", line, line_count(operand));
    node_place at = find_element(operand, line_index,
                                 lower_bind(lower, "depth", depth, fused_depth(operand->product)));
    if (!operand->is_right)
        lower->local_row = sym_sub(line_index, operand->plan->rows.first);
    if (operand->is_copied) {
        memory_place from = lower_locate(lower, at.node, &at.place);
        loop_copy_later(lower->fn, to,
                        lower_address(lower, from.base, operand->dtype, from.offset));
    } else {
        loop_store(lower->fn, to, lower_element(lower, at.node, &at.place), NULL);
    }
}

void staging_fill(const staged_operand *operand, loop_value *panel, loop_value *first_line,
                  loop_value *first_depth)
{
    lowering *lower = &operand->plan->lower;
    loop_function *fn = lower->fn;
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
    line = loop_binary(fn, LOOP_ADD, first_line, line);
    depth = loop_binary(fn, LOOP_ADD, first_depth, depth);

    loop_value *is_inside = loop_binary(
        fn, LOOP_AND, loop_binary(fn, LOOP_LT, line, lower_scalar(lower, line_count(operand))),
        loop_binary(fn, LOOP_LT, depth, lower_scalar(lower, fused_depth(operand->product))));
    loop_if(fn, is_inside);
    fetch(operand, to, line, depth);
    loop_end(fn);
    loop_if(fn, loop_with_int(fn, LOOP_EQ, is_inside, 0));
    loop_store(fn, to, loop_splat(fn, loop_int(fn, operand->dtype, 0), length), NULL);
    loop_end(fn);
    loop_end(fn);
}
