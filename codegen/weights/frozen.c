#include "codegen/weights/frozen.h"

#include "base/error.h"
#include "codegen/session.h"
#include "ir/build.h"
#include "ir/interpret.h"

/* The interpreter takes about as long over these as LLVM over a kernel. */
#define FEWEST_COMPILED_ELEMENTS (1 << 16)

static const rt_tensor *interpret(map *values, const ir_node *node)
{
    void **value = map_at_pointer(scratch(), values, node);
    if (!*value) {
        const rt_tensor **operands = ARENA_ARRAY(scratch(), const rt_tensor *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = interpret(values, node->operands[i]);
        rt_tensor result = ir_interpret_node(scratch(), node, operands, NULL);
        *value = ARENA_COPY(scratch(), rt_tensor, &result, 1);
    }
    return *value;
}

const rt_tensor *frozen_interpret(const ir_node *node)
{
    return interpret(&(map){0}, node);
}

static ir_node *copy_into(ir_graph *graph, map *copies, const ir_node *node)
{
    void **copy = map_at_pointer(scratch(), copies, node);
    if (!*copy) {
        ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = copy_into(graph, copies, node->operands[i]);
        *copy = ir_copy(graph, node, operands);
    }
    return *copy;
}

const rt_tensor *frozen_compile_and_run(codegen_session *session, const ir_node *node)
{
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), false);
    ir_node *output = copy_into(graph, &(map){0}, node);
    ir_graph_finish(graph, &output, 1);
    rt_program *program = codegen_compile(session, graph, NULL, NULL).program;
    rt_program_defer(scratch(), program);
    rt_tensor *value = ARENA_NEW(scratch(), rt_tensor);
    /* Memory from the function's own shelf would stay there for as long as the function lives. */
    rt_program_run(
        program,
        &(rt_call){.outputs = value, .threads = session->threads, .allocate = rt_buffer_new});
    (void)rt_buffer_defer(scratch(), value->buffer);
    return value;
}

bool frozen_is_worth_compiling(const codegen_session *session, const ir_node *node)
{
    while (node->op == IR_VIEW || node->op == IR_RESHAPE)
        node = node->operands[0];
    return session->target.runs_here && node->op != IR_CONSTANT &&
           shape_numel(&node->shape).value >= FEWEST_COMPILED_ELEMENTS;
}

static void page_out(map *seen, const ir_node *node)
{
    void **visit = map_at_pointer(scratch(), seen, node);
    if (*visit)
        return;
    *visit = seen;
    if (node->op == IR_CONSTANT)
        rt_buffer_page_out(node->constant.buffer, node->constant.data,
                           (size_t)shape_numel(&node->shape).value * dg_dtype_size(node->dtype));
    for (int i = 0; i < node->operand_count; i++)
        page_out(seen, node->operands[i]);
}

void frozen_page_out(const ir_node *node)
{
    page_out(&(map){0}, node);
}
