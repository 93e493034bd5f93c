/* Lets a decoder's logits be computed for the last position alone. How many positions are wanted is
 * a symbol that the host gives, so one program serves both kinds of call. */
#include "base/error.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/axes.h"

/* How far back from the output its product may be. */
#define MAX_STEPS 12

typedef struct trimming {
    dg_shape rows; /* The output's sizes. The values that lead to it differ only in the last. */
    sym count;     /* How many of the last positions are wanted. */
} trimming;

static sym last_size(const ir_node *node)
{
    return node->shape.rank ? node->shape.sizes[node->shape.rank - 1] : sym_const(1);
}

static bool keeps_rows(const ir_node *node)
{
    return ir_is_elementwise(node->op) ||
           (node->op == IR_RESHAPE && sym_same(last_size(node), last_size(node->operands[0])));
}

/* Whether the node is computed row by row from a product whose rows all share one matrix. */
static bool follows_product(const ir_node *node, int steps)
{
    if (node->op == IR_MATMUL)
        return node_is_broadcast_along(node->operands[1], 0, node->shape.rank - 2);
    for (int i = 0; steps > 0 && keeps_rows(node) && i < node->operand_count; i++)
        if (follows_product(node->operands[i], steps - 1))
            return true;
    return false;
}

static ir_node *last_rows(const trimming *trim, ir_node *node)
{
    dg_shape sizes = trim->rows;
    int axis = sizes.rank - 2;
    sizes.sizes[axis + 1] = last_size(node);
    return ir_slice(ir_reshape(node, &sizes), axis, sym_sub(sizes.sizes[axis], trim->count),
                    trim->count, sym_const(1));
}

static ir_node *trimmed(const trimming *trim, ir_node *node, int steps)
{
    CATCH(frame)
        raise_again();
    frame.where = node->where;
    if (!follows_product(node, steps))
        return last_rows(trim, node);
    if (node->op == IR_RESHAPE)
        return trimmed(trim, node->operands[0], steps - 1);
    ir_node *operands[3];
    int last = trim->rows.rank - 1;
    if (node->op == IR_MATMUL) {
        ENSURE(node->shape.rank >= 2);
        operands[0] = last_rows(trim, node->operands[0]);
        ir_node *matrix = ir_squeeze(node->operands[1], (1U << (node->shape.rank - 2)) - 1);
        dg_shape sizes = trim->rows;
        sizes.sizes[last - 1] = matrix->shape.sizes[0];
        sizes.sizes[last] = matrix->shape.sizes[1];
        operands[1] = ir_broadcast(matrix, &sizes);
    }
    for (int i = 0; node->op != IR_MATMUL && i < node->operand_count; i++)
        operands[i] = trimmed(trim, node->operands[i], steps - 1);
    ir_node draft = *node;
    draft.shape = trim->rows;
    draft.shape.sizes[last - 1] = trim->count;
    draft.shape.sizes[last] = last_size(node);
    return ir_copy(node->graph, &draft, operands);
}

void trim_to_wanted_positions(ir_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        ir_node *output = graph->outputs.items[i];
        if (output->shape.rank < 3 || !follows_product(output, MAX_STEPS))
            continue;
        sym positions = output->shape.sizes[output->shape.rank - 2];
        sym_range range = sym_range_of(positions);
        if (range.max <= 1 || sym_newest_unbacked(positions))
            continue;
        trimming trim = {output->shape,
                         sym_new_unbacked(graph->env, (sym_range){range.min > 0, range.max})};
        graph->wanted.count = sym_as_symbol(trim.count);
        graph->wanted.output = i;
        graph->wanted.positions = positions;
        graph->outputs.items[i] = trimmed(&trim, output, MAX_STEPS);
        return;
    }
}
