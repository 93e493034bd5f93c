/* Finds the mask of attention's scores, so that keys which no row of a tile sees can be skipped. */
#include <float.h>
#include <math.h>

#include "codegen/kernel/kernel.h"

#define MAX_SEARCH_DEPTH 8

/* Whether the node is a matmul's or convolution's result, perhaps scaled or soft-capped by tanh, to
 * which no mask has been applied. The search goes back through at most `steps` ops. */
static bool is_unmasked(const fused_node *node, int steps)
{
    if (fused_is_product(node) || node->free_cost > 0)
        return fused_is_product(node) || node->ir->origin == IR_FROM_CONSTANTS;
    bool is_plain = node->op == IR_COPY || node->op == IR_RESHAPE || node->op == IR_MUL ||
                    node->op == IR_DIV || node->op == IR_TANH;
    for (int i = 0; is_plain && i < node->operand_count; i++)
        is_plain = steps > 0 && is_unmasked(node->operands[i], steps - 1);
    return is_plain;
}

/* Whether the node is such a result or a kernel-local value, or reads one through at most `steps`
 * inlined ops. This tells the scores from the mask that is added to them. */
static bool reads_product(const fused_node *node, int steps)
{
    if (fused_is_product(node) || node->storage == STORAGE_LOCAL)
        return true;
    for (int i = 0; steps > 0 && node->storage == STORAGE_NONE && i < node->operand_count; i++)
        if (reads_product(node->operands[i], steps - 1))
            return true;
    return false;
}

/* The highest mask value that hides a key. The lowest float does so only if the row's visible keys
 * score far above it, which is not certain for scores that were masked already. */
static double hiding_value(const fused_node *scores)
{
    return scores->dtype == DG_FLOAT32 && is_unmasked(scores, MAX_SEARCH_DEPTH) ? -FLT_MAX
                                                                                : -INFINITY;
}

kernel_mask kernel_find_mask(const kernel_stage *maximum)
{
    const fused_node *node = maximum->operands[0].node;
    fused_node *const *operands = node->operands;
    position pos = maximum->operands[0].pos;
    for (int i = 1; node->op == IR_SELECT && i <= 2; i++)
        if (fused_number(operands[i]) <= hiding_value(operands[3 - i]))
            return (kernel_mask){{operands[0], .pos = pos}, .hides_if = i == 1};
    for (int i = 0; node->op == IR_ADD && i < 2; i++)
        if (reads_product(operands[i], MAX_SEARCH_DEPTH) &&
            !reads_product(operands[1 - i], MAX_SEARCH_DEPTH))
            return (kernel_mask){{operands[1 - i], .pos = pos},
                                 .hiding = hiding_value(operands[i])};
    return (kernel_mask){0};
}
