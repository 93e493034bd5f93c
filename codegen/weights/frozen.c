#include "codegen/weights/frozen.h"

#include <stdlib.h>

#include "base/error.h"
#include "ir/build.h"
#include "ir/interpret.h"

/* The interpreter takes about as long for this many elements as LLVM does for a kernel. */
#define MIN_COMPILED_ELEMENTS (1 << 16)

static int by_id(const void *a, const void *b)
{
    return (*(ir_node *const *)a)->id - (*(ir_node *const *)b)->id;
}

/* The node's dependencies in topological order, and then the node. Iterative, since a long chain
 * could overflow the stack. */
static ir_node_vec frozen_steps(const ir_node *node)
{
    ir_node_vec steps = {0};
    map seen = {0};
    VEC_PUSH(scratch(), &steps, (ir_node *)node);
    for (int i = 0; i < steps.count; i++) {
        for (int k = 0; k < steps.items[i]->operand_count; k++) {
            ir_node *operand = steps.items[i]->operands[k];
            void **visit = map_at_pointer(scratch(), &seen, operand);
            if (!*visit)
                VEC_PUSH(scratch(), &steps, operand);
            *visit = operand;
        }
    }
    qsort((void *)steps.items, (size_t)steps.count, sizeof(ir_node *), by_id);
    return steps;
}

const rt_tensor *frozen_interpret(const ir_node *node)
{
    ir_node_vec steps = frozen_steps(node);
    map values = {0};
    for (int i = 0; i < steps.count; i++) {
        const ir_node *step = steps.items[i];
        const rt_tensor **operands = ARENA_ARRAY(scratch(), const rt_tensor *, step->operand_count);
        for (int k = 0; k < step->operand_count; k++)
            operands[k] = map_get_pointer(&values, step->operands[k]);
        rt_tensor result = ir_interpret_node(scratch(), step, operands, NULL);
        *map_at_pointer(scratch(), &values, step) = ARENA_COPY(scratch(), rt_tensor, &result, 1);
    }
    return map_get_pointer(&values, node);
}

ir_node *frozen_copy(ir_graph *graph, const ir_node *node)
{
    ir_node_vec steps = frozen_steps(node);
    map copies = {0};
    for (int i = 0; i < steps.count; i++) {
        const ir_node *step = steps.items[i];
        ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, step->operand_count);
        for (int k = 0; k < step->operand_count; k++)
            operands[k] = map_get_pointer(&copies, step->operands[k]);
        *map_at_pointer(scratch(), &copies, step) = ir_copy(graph, step, operands);
    }
    return map_get_pointer(&copies, node);
}

ir_graph *frozen_graph(const ir_node *node)
{
    const ir_node *source = node;
    while (source->op == IR_VIEW || source->op == IR_RESHAPE)
        source = source->operands[0];
    if (source->op == IR_CONSTANT || shape_numel(&source->shape).value < MIN_COMPILED_ELEMENTS)
        return NULL;
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), false);
    ir_node *output = frozen_copy(graph, node);
    ir_graph_finish(graph, &output, 1);
    return graph;
}

void frozen_page_out(const ir_node *node)
{
    ir_node_vec steps = frozen_steps(node);
    for (int i = 0; i < steps.count; i++) {
        const ir_node *step = steps.items[i];
        if (step->op == IR_CONSTANT)
            rt_buffer_page_out(step->constant.buffer, step->constant.data,
                               (size_t)shape_numel(&step->shape).value *
                                   dg_dtype_size(step->dtype));
    }
}
