#include "frontend/onnx/interpret.h"

#include "base/integer.h"
#include "frontend/onnx/translate.h"

#define MAX_CACHE_INPUTS 8

/* The values of one run of a graph. */
typedef struct onnx_scope {
    const onnx_graph *graph;
    arena *arena;
    map values;
    dg_tensors outer_values;
    const onnx_call *caller; /* The node that called the enclosing function, or NULL. */
    int depth;
    int *nodes_left; /* The node budget, which all scopes of one run share. */
} onnx_scope;

static void define(onnx_scope *scope, const char *name, dg_tensor *value)
{
    *map_at_string(scope->arena, &scope->values, name) = value;
}

/* NULL for an input that is left out, by this node or by the caller of its function. */
static dg_tensor *look_up(onnx_scope *scope, const char *name)
{
    if (!*name)
        return NULL;
    dg_tensor *value = map_get_string(&scope->values, name);
    const onnx_tensor *stored = value ? NULL : map_get_string(&scope->graph->initialisers, name);
    if (stored) {
        value = onnx_tensor_value(stored);
        define(scope, name, value);
    }
    return value;
}

static const onnx_attribute *attribute_named(const onnx_attribute_vec *attributes, const char *name)
{
    for (int i = 0; i < attributes->count; i++) {
        if (strcmp(attributes->items[i].name, name) == 0)
            return &attributes->items[i];
    }
    return NULL;
}

const onnx_attribute *onnx_find_attribute(const onnx_call *call, const char *name)
{
    const onnx_attribute *attribute = attribute_named(&call->node->attributes, name);
    if (!attribute || !*attribute->reference)
        return attribute;
    const onnx_call *caller = call->scope->caller;
    if (!caller)
        raise_error(DG_ERROR_DAMAGED, "the attribute %s refers to a function, outside any", name);
    const onnx_attribute *passed = onnx_find_attribute(caller, attribute->reference);
    if (!passed)
        passed = attribute_named(&caller->node->function->defaults, attribute->reference);
    if (passed && passed->graph)
        raise_error(DG_ERROR_UNSUPPORTED, "passing a graph to a function is not supported");
    return passed;
}

static void run_graph(onnx_scope scope, dg_tensor *const *inputs, int input_count,
                      dg_tensor **outputs, int output_count);

static onnx_scope scope_inside(const onnx_call *call, const onnx_graph *graph)
{
    if (call->scope->depth >= ONNX_MAX_NESTING)
        raise_error(DG_ERROR_LIMIT, "functions and graphs are nested more than %d deep",
                    ONNX_MAX_NESTING);
    return (onnx_scope){
        .graph = graph, .depth = call->scope->depth + 1, .nodes_left = call->scope->nodes_left};
}

static void call_function(const onnx_call *call)
{
    const onnx_graph *graph = &call->node->function->graph;
    for (const onnx_call *outer = call->scope->caller; outer; outer = outer->scope->caller) {
        if (outer->node->function == call->node->function)
            raise_error(DG_ERROR_DAMAGED, "a function of the model calls itself");
    }
    if (call->input_count > graph->inputs.count || call->output_count > graph->outputs.count)
        raise_error(DG_ERROR_DAMAGED, "the function %s has fewer inputs or outputs than its caller",
                    call->node->op_type);
    onnx_scope scope = scope_inside(call, graph);
    scope.caller = call;
    run_graph(scope, call->inputs, call->input_count, call->outputs, call->output_count);
}

dg_tensors onnx_outer_values(const onnx_call *call, const onnx_graph *graph)
{
    dg_tensor **values = ARENA_ARRAY(scratch(), dg_tensor *, graph->outer_values.count);
    for (int i = 0; i < graph->outer_values.count; i++)
        values[i] = look_up(call->scope, graph->outer_values.items[i]);
    return (dg_tensors){graph->outer_values.count, values};
}

void onnx_interpret_subgraph(const onnx_call *call, const onnx_graph *graph,
                             dg_tensor *const *inputs, dg_tensor *const *outer_values,
                             dg_tensor **outputs)
{
    onnx_scope scope = scope_inside(call, graph);
    scope.outer_values = (dg_tensors){graph->outer_values.count, outer_values};
    scope.caller = call->scope->caller;
    run_graph(scope, inputs, graph->inputs.count, outputs, graph->outputs.count);
}

/* Computes in float32, so that an op of several steps does not round to 16 bits after each. */
static void translate_widened(onnx_call *call)
{
    dg_dtype dtype = input(call, 0)->dtype;
    for (int i = 0; i < call->input_count; i++) {
        if (call->inputs[i] && !(i < MAX_CACHE_INPUTS && call->node->op->cache_input_bits >> i & 1))
            call->inputs[i] = widened(call->inputs[i]);
    }
    call->node->op->translate(call);
    for (int i = 0; i < call->output_count && dtype_is_half(dtype); i++) {
        if (call->outputs[i] && call->outputs[i]->dtype == DG_FLOAT32)
            call->outputs[i] = converted(call->outputs[i], dtype);
    }
}

/* Limits the node count, since functions and unrolled loops can expand a small file without
 * bound. */
static void spend_node_budget(const onnx_scope *scope)
{
    if (--*scope->nodes_left < 0)
        raise_error(DG_ERROR_LIMIT, "the model unrolls to more than %d nodes", ONNX_MAX_NODES);
}

static void run_node(onnx_scope *scope, const onnx_node *node)
{
    CATCH(frame)
        raise_again();
    /* A function's nodes are shared by its callers, so errors name the caller. */
    if (!scope->caller)
        frame.where = node->where;
    spend_node_budget(scope);
    onnx_call call = {.node = node,
                      .input_count = node->inputs.count,
                      .output_count = node->outputs.count,
                      .scope = scope};
    call.inputs = ARENA_ARRAY(scratch(), dg_tensor *, call.input_count);
    call.outputs =
        ARENA_ARRAY(scratch(), dg_tensor *, int_max(call.output_count, ONNX_MAX_FIXED_OUTPUTS));
    for (int i = 0; i < call.input_count; i++) {
        call.inputs[i] = look_up(scope, node->inputs.items[i]);
        if (call.inputs[i] && call.inputs[i]->part_count && node->op && !node->op->takes_sequences)
            malformed(&call, "takes a tensor as input %d, not a sequence", i);
    }

    if (!node->op)
        call_function(&call);
    else if (node->op->widens)
        translate_widened(&call);
    else
        node->op->translate(&call);

    for (int i = 0; i < call.output_count; i++) {
        if (!wants_output(&call, i))
            continue;
        if (!call.outputs[i])
            refuse(&call, "output %d", i);
        define(scope, node->outputs.items[i], call.outputs[i]);
    }
}

static void run_graph(onnx_scope scope, dg_tensor *const *inputs, int input_count,
                      dg_tensor **outputs, int output_count)
{
    CATCH(frame)
        raise_again();
    const onnx_graph *graph = scope.graph;
    scope.arena = scratch();
    spend_node_budget(&scope);
    for (int i = 0; i < scope.outer_values.count; i++)
        define(&scope, graph->outer_values.items[i], scope.outer_values.items[i]);
    for (int i = 0; i < input_count; i++)
        define(&scope, graph->inputs.items[i].name, inputs[i]);
    for (int i = 0; i < graph->nodes.count; i++)
        run_node(&scope, graph->nodes.items[i]);
    for (int i = 0; i < output_count; i++) {
        outputs[i] = look_up(&scope, graph->outputs.items[i].name);
        if (!outputs[i])
            raise_error(DG_ERROR_DAMAGED, "nothing gives the output '%s'",
                        graph->outputs.items[i].name);
    }
}

void onnx_interpret(const onnx_file *file, dg_tensor *const *inputs, dg_tensor **outputs)
{
    const onnx_graph *graph = file->graph;
    int nodes_left = ONNX_MAX_NODES + graph->nodes.count;
    run_graph((onnx_scope){.graph = graph, .nodes_left = &nodes_left}, inputs, graph->inputs.count,
              outputs, graph->outputs.count);
}
