/* Loop bounds loaded from data: a row that is masked from some column on is reduced only up to
 * there. */
#include <math.h>

#include "codegen/kernel/kernel.h"

static bool is_identity(const fused_node *node, ir_op combine)
{
    double infinity = combine == IR_MIN ? INFINITY : -INFINITY;
    double identity = combine == IR_ADD || combine == IR_MUL ? combine == IR_MUL : infinity;
    return fused_number(node) == identity;
}

/* The source of a chain of inline views, and the position in it. */
static kernel_operand beneath_views(const fused_node *node, position pos)
{
    node = position_follow(node, &pos);
    return (kernel_operand){node, .pos = pos};
}

static bool is_inline(kernel_operand operand, ir_op op)
{
    return operand.node->op == op && operand.node->is_live && operand.node->storage == STORAGE_NONE;
}

void kernel_find_limit(kernel_ir *kernel, kernel_stage *reduction)
{
    const kernel_axis *columns = reduction->axes[ROLE_COLUMN];
    kernel_operand *source = &reduction->operands[0];
    if (!sym_is(stage_extent(reduction, ROLE_OUTER), 1) || sym_is(columns->extent, 1) ||
        !is_inline(*source, IR_SELECT))
        return;
    fused_node *const *choices = source->node->operands;
    kernel_operand test = beneath_views(choices[0], source->pos);
    if (!is_inline(test, IR_LT) && !is_inline(test, IR_LE))
        return;

    /* Either `column < limit` keeps an element, or `limit < column` drops it. */
    bool keeps = is_identity(choices[2], stage_combine(reduction));
    kernel_operand counter = beneath_views(test.node->operands[!keeps], test.pos);
    kernel_operand limit = beneath_views(test.node->operands[keeps], test.pos);
    if (!is_identity(choices[1 + keeps], stage_combine(reduction)) ||
        !is_inline(counter, IR_IOTA) || !sym_same(counter.pos.at[0], columns->index))
        return;
    for (int axis = 0; axis < limit.node->shape.rank; axis++)
        if (sym_uses(limit.pos.at[axis], sym_as_symbol(columns->index)))
            return;

    kernel_axis *bounded = kernel_new_axis(kernel, "kept", columns->extent);
    bounded->limit = limit;
    bounded->limit_bias = (test.node->op == IR_LE) == keeps;
    reduction->axes[ROLE_COLUMN] = bounded;
    reduction->pos = position_substitute(reduction->pos, columns->index, bounded->index);
    *source = (kernel_operand){choices[2 - keeps], .pos = reduction->pos};
}
