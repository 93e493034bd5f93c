/* Follows a matmul's right operand through views, to find whether all batches share it and whether
 * it is a constant. */
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/position.h"

static bool uses_any(const position *pos, int rank, const position *symbols, int count)
{
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < rank && !sym_is_const(symbols->at[i]); axis++)
            if (sym_uses(pos->at[axis], sym_as_symbol(symbols->at[i])))
                return true;
    return false;
}

/* Takes a constant multiple of the index out of `sum`. */
static bool take_step(sym *sum, sym index, int64_t *step)
{
    sym coefficient = sym_const(0);
    if (!position_take_step(sum, index, &coefficient))
        return false;
    *step = coefficient.value;
    return sym_is_const(coefficient);
}

static bool match_steps(fused_weights *weights, const position *pos, sym depth, sym column)
{
    for (int axis = 0; axis < weights->source->shape.rank; axis++) {
        sym rest = sym_simplify(pos->at[axis]);
        if (!take_step(&rest, depth, &weights->depth_step[axis]) ||
            !take_step(&rest, column, &weights->column_step[axis]) || !sym_is_const(rest))
            return false;
        weights->start[axis] = rest.value;
    }
    return true;
}

void fusion_describe_right(const fused_graph *fused, fused_node *product)
{
    const fused_node *node = product->operands[1];
    const dg_shape *sizes = &node->shape;
    int batch_rank = sizes->rank - 2;
    if (shape_is_empty(sizes))
        return;
    bool is_fixed = sym_is_const(shape_product(sizes, batch_rank, sizes->rank));
    sym_return_indices(fused->graph->env);
    position indices = position_of_any(fused->graph->env, sizes);

    bool is_narrow = !dtype_is_float(node->dtype) && node->dtype != product->dtype;
    int divisions = 0;
    bool was_constant = false;
    for (position pos = indices;; node = node->operands[0]) {
        product->shares_right |= !uses_any(&pos, node->shape.rank, &indices, batch_rank);
        fused_weights weights = {.source = node->ir};
        /* Small integers are packed in advance only for a windowed product, which takes any value
         * that is computed from constants. */
        bool is_constant = product->windows ? node->ir->origin == IR_FROM_CONSTANTS
                                            : node->is_frozen && !is_narrow;
        if (fused->target->packs_blocks && is_fixed && is_constant && !product->windows &&
            !was_constant &&
            fusion_match_blocks(node, &pos, indices.at[batch_rank], indices.at[batch_rank + 1],
                                product, &weights)) {
            product->shares_right = true;
            product->weights = ARENA_COPY(fused->arena, fused_weights, &weights, 1);
            return;
        }
        was_constant = is_constant;
        if (fused->target->packs_operands && is_fixed && is_constant &&
            match_steps(&weights, &pos, indices.at[batch_rank], indices.at[batch_rank + 1])) {
            product->shares_right = true;
            product->weights = ARENA_COPY(fused->arena, fused_weights, &weights, 1);
        }
        divisions += fused_divides_indices(node);
        if (!fused_is_view(node) || divisions > MAX_DIVIDING_RESHAPES)
            return;
        pos = position_in_source(node, &pos);
    }
}
