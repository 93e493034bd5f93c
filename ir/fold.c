#include "ir/fold.h"

#include "ir/elements.h"
#include "ir/internal.h"
#include "ir/interpret.h"

static rt_tensor *known_value(const ir_node *node)
{
    return map_get_pointer(&node->graph->constant_values, node);
}

/* The values of the node's operands must be known. */
static void compute(const ir_node *node)
{
    ir_graph *graph = node->graph;
    const rt_tensor **operands = ARENA_ARRAY(scratch(), const rt_tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = known_value(node->operands[i]);
    rt_tensor value = ir_interpret_node(graph->arena, node, operands, NULL);
    *map_at_pointer(graph->arena, &graph->constant_values, node) =
        ARENA_COPY(graph->arena, rt_tensor, &value, 1);
}

/* The result may be a view, so that a slice of a weight reads only that slice. The stack is
 * explicit, since chains can be long. */
static rt_tensor *evaluate(const ir_node *node)
{
    ir_node_vec stack = {0};
    VEC_PUSH(scratch(), &stack, (ir_node *)node);
    while (stack.count > 0) {
        int depth = stack.count;
        const ir_node *top = stack.items[depth - 1];
        for (int i = 0; i < top->operand_count; i++) {
            if (!known_value(top->operands[i]))
                VEC_PUSH(scratch(), &stack, top->operands[i]);
        }
        if (stack.count > depth)
            continue;
        if (!known_value(top))
            compute(top);
        stack.count--;
    }
    return known_value(node);
}

const rt_tensor *ir_constant_value(const ir_node *node)
{
    ENSURE(node->origin == IR_FROM_CONSTANTS);
    rt_tensor *value = evaluate(node);
    if (!rt_tensor_is_contiguous(value)) {
        rt_tensor packed = rt_tensor_allocate(node->dtype, node->shape.rank, value->sizes);
        rt_buffer_defer(node->graph->arena, packed.buffer);
        rt_tensor_copy(&packed, value);
        *value = packed;
    }
    return value;
}

/* Whether the node is a constant or a small iota, or a view of one. */
static bool is_cheap(const ir_node *node)
{
    const ir_node *source = node->op == IR_VIEW ? node->operands[0] : node;
    return source->op == IR_CONSTANT || (source->op == IR_IOTA && shape_is_small(&source->shape));
}

ir_node *fold_node(ir_node *node)
{
    if (node->operand_count == 0 || ir_is_effect(node->op) || node->origin > IR_FROM_SIZES ||
        !shape_is_small(&node->shape))
        return NULL;
    if (node->origin == IR_FROM_SIZES) {
        const sym *elements =
            node->dtype == DG_INT64 ? ir_elements(node, &(ir_element_rules){0}) : NULL;
        return elements ? ir_ints(node->graph, &node->shape, elements) : NULL;
    }
    /* Keep the broadcast of a scalar, which kernels handle better than a filled constant. */
    if (node->op == IR_VIEW && sym_is(shape_numel(&node->operands[0]->shape), 1) &&
        !sym_is(shape_numel(&node->shape), 1))
        return NULL;
    for (int i = 0; i < node->operand_count; i++) {
        bool is_read_in_part = i == 0 && (node->op == IR_VIEW || node->op == IR_GATHER);
        if (!is_cheap(node->operands[i]) ||
            !(is_read_in_part || shape_is_small(&node->operands[i]->shape)))
            return NULL;
    }
    return ir_constant(node->graph, node->dtype, &node->shape, ir_constant_value(node)->data, NULL);
}
