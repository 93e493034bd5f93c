/* Adds nodes to a graph, with hash-consing so that identical nodes are shared. */
#include "ir/graph.h"

#include <string.h>

#include "base/text.h"
#include "ir/fold.h"
#include "ir/internal.h"

#define MAX_NODES 1000000

ir_graph *ir_graph_new(arena *owner, sym_env *env, bool folds)
{
    ir_graph *graph = ARENA_NEW(owner, ir_graph);
    *graph = (ir_graph){.arena = owner, .env = env, .folds = folds};
    return graph;
}

ir_graph *ir_graph_like(arena *owner, const ir_graph *model)
{
    ir_graph *graph = ARENA_COPY(owner, ir_graph, model, 1);
    graph->arena = owner;
    graph->nodes = graph->inputs = graph->outputs = (ir_node_vec){0};
    graph->interned = graph->constant_values = graph->binders = (map){0};
    graph->folds = false;
    return graph;
}

static void append_all(sym_vec *list, const sym *items, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        VEC_PUSH(scratch(), list, items[i]);
}

sym_vec node_attributes(const ir_node *node)
{
    sym_vec list = {0};
    if (node->op == IR_INTS)
        append_all(&list, node->ints, shape_numel(&node->shape).value);
    if (node->op == IR_PAD)
        append_all(&list, node->pad_before, node->shape.rank);
    if (node->op == IR_OVERWRITE)
        append_all(&list, &node->start, 1);
    if (node->op == IR_CHECK_INDEX)
        append_all(&list, &node->check.limit, 1);
    if (node->op == IR_CALL)
        append_all(&list, node->call->integers.items, node->call->integers.count);
    if (node->op == IR_REGION)
        append_all(&list, node->region->integers.items, node->region->integers.count);
    if (node->op == IR_VIEW) {
        append_all(&list, node->view->steps, node->shape.rank);
        append_all(&list, node->view->starts, node->operands[0]->shape.rank);
    }
    return list;
}

static ir_origin origin_of(const ir_node *node, const sym_vec *attributes)
{
    if (node->op == IR_INPUT)
        return dtype_is_float(node->dtype) ? IR_FROM_DATA : IR_FROM_ARGUMENTS;
    if (node->op == IR_BIND || ir_has_results(node->op))
        return IR_FROM_DATA;
    ir_origin origin = shape_is_fixed(&node->shape) ? IR_FROM_CONSTANTS : IR_FROM_SIZES;
    for (int i = 0; i < attributes->count; i++)
        origin = sym_is_const(attributes->items[i]) ? origin : IR_FROM_SIZES;
    for (int i = 0; i < node->operand_count; i++)
        origin = node->operands[i]->origin > origin ? node->operands[i]->origin : origin;
    return origin;
}

/* The key for hash-consing: two nodes with the same bytes are identical. */
static text intern_key_of(const ir_node *node, const sym_vec *attributes)
{
    int head[] = {node->op, node->dtype, node->shape.rank, node->axis, node->combine, node->result};
    if (node->op == IR_INPUT)
        head[5] = node->input;
    if (node->op == IR_MATMUL)
        head[5] = node->may_quantize_left;
    if (node->op == IR_REDUCE)
        head[5] = (int)node->axes;
    if (node->op == IR_ARGSORT || node->op == IR_CHECK_INDEX)
        head[5] = node->op == IR_ARGSORT ? node->descending : node->check.wraps;
    text key = {.owner = scratch()};
    text_add_bytes(&key, head, sizeof head);
    text_add_bytes(&key, node->shape.sizes, (size_t)node->shape.rank * sizeof(sym));
    text_add_bytes(&key, (const void *)node->operands,
                   (size_t)node->operand_count * sizeof(void *));
    text_add_bytes(&key, attributes->items, (size_t)attributes->count * sizeof(sym));
    if (node->op == IR_VIEW)
        text_add_bytes(&key, node->view->axes, (size_t)node->shape.rank * sizeof(int));
    if (node->op == IR_REGION)
        text_add_bytes(&key, (const void *)&node->region, sizeof(void *));
    if (node->op == IR_CALL)
        text_add(&key, call_text(node->call));
    if (node->op == IR_CONSTANT && node->constant.buffer)
        text_add_bytes(&key, (const void *)&node->constant.data, sizeof(void *));
    if (node->op == IR_CONSTANT && !node->constant.buffer) {
        /* The marker keeps an eight-byte value from colliding with an address. */
        text_add(&key, "value of ");
        text_add_bytes(&key, node->constant.data,
                       (size_t)shape_numel(&node->shape).value * dg_dtype_size(node->dtype));
    }
    return key;
}

static void keep_constant(arena *owner, ir_node *node)
{
    if (node->constant.buffer) {
        rt_buffer_defer(owner, rt_buffer_retain(node->constant.buffer));
        return;
    }
    size_t bytes = (size_t)shape_numel(&node->shape).value * dg_dtype_size(node->dtype);
    node->constant.buffer = rt_buffer_defer(owner, rt_buffer_new(bytes));
    if (bytes)
        memcpy(node->constant.buffer->data, node->constant.data, bytes);
    node->constant.data = node->constant.buffer->data;
}

static ir_node *keep_node(ir_graph *graph, const ir_node *draft)
{
    arena *owner = graph->arena;
    ir_node *node = ARENA_COPY(owner, ir_node, draft, 1);
    node->graph = graph;
    node->id = graph->nodes.count;
    if (node->id == MAX_NODES)
        raise_error(DG_ERROR_LIMIT, "the model has more than %d primitives", MAX_NODES);
    node->where = arena_strdup(owner, current_where());
    node->operands = ARENA_COPY(owner, ir_node *, draft->operands, draft->operand_count);
    if (node->op == IR_CONSTANT)
        keep_constant(owner, node);
    if (node->op == IR_INTS)
        node->ints = ARENA_COPY(owner, sym, draft->ints, shape_numel(&node->shape).value);
    if (node->op == IR_VIEW)
        node->view = ARENA_COPY(owner, ir_view_map, draft->view, 1);
    if (node->op == IR_PAD)
        node->pad_before = ARENA_COPY(owner, sym, draft->pad_before, node->shape.rank);
    if (node->op == IR_BIND)
        *map_at_pointer(owner, &graph->binders, node->bind.symbol) = node;
    VEC_PUSH(owner, &graph->nodes, node);
    return node;
}

ir_node *graph_add(ir_graph *graph, const ir_node *draft)
{
    verify_node(draft);
    sym_vec attributes = node_attributes(draft);
    text key = intern_key_of(draft, &attributes);
    void **slot = map_at(graph->arena, &graph->interned, key.chars, key.length);
    bool is_unique = draft->op == IR_BIND || (ir_has_results(draft->op) && !draft->is_optional);
    if (!*slot || is_unique) {
        ir_node *node = keep_node(graph, draft);
        node->origin = origin_of(node, &attributes);
        *slot = node;
        ir_node *folded = graph->folds ? fold_node(node) : NULL;
        *slot = folded ? folded : node;
        node->is_optional |= node->op == IR_RESULT;
    }
    return *slot;
}
