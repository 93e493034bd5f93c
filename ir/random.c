#include "ir/random.h"

#include "ir/build.h"
#include "ir/calls.h"
#include "runtime/random.h"

static ir_node *element_of(ir_node *vector, int index)
{
    return ir_squeeze(ir_slice(vector, 0, sym_const(index), sym_const(1), sym_const(1)), 1);
}

ir_node *ir_random_key(ir_graph *graph, const int64_t *seed)
{
    const dg_kernel_arg arguments[] = {{.kind = DG_VALUE_BOOL}, {.kind = DG_VALUE_INT}};
    sym values[] = {sym_const(seed != NULL), sym_const(seed ? *seed : 0)};
    ir_call call = {&rt_random_key_op,
                    {rt_random_key_op.info.schema, .argument_count = 2, .arguments = arguments,
                     .result_count = 1},
                    {values, 2, 2}};
    /* A backward pass reads `custom_ops` to find the ops that it must not rerun. */
    VEC_PUSH(graph->arena, &graph->custom_ops, (ir_custom_op){&rt_random_key_op, NULL});
    ir_type type = {DG_UINT64, {1, {sym_const(RT_KEY_LENGTH)}}};
    ir_node *producer = ir_call_op(graph, &call, NULL, 0);
    producer->is_optional = true;
    ir_node *drawn = ir_add_results(producer, &type, 1, sym_symbol_count(graph->env))[0];
    return ir_binary(IR_RANDOM, element_of(drawn, 0), element_of(drawn, 1));
}
