#include "frontend/onnx/resolve.h"

#include <inttypes.h>

#include "frontend/onnx/custom.h"
#include "frontend/onnx/families.h"

typedef struct resolver {
    onnx_file *file;
    const map *opsets; /* The model's, or those of the function being resolved. */
    map functions;
} resolver;

/* A node in the topological sort. */
typedef struct sort_entry {
    onnx_node *node;
    string_vec dependencies; /* Its inputs, and its subgraphs' outer values. */
    int next_dependency;
    enum {
        UNSEEN,
        ON_STACK,
        SORTED
    } state;
} sort_entry;

static void resolve_graph(resolver *self, onnx_graph *graph);

static const char *function_key(const char *domain, const char *name, const char *overload)
{
    return arena_format(scratch(), "%s\n%s\n%s", domain, name, overload);
}

static bool lists_word(const char *words, const char *word)
{
    return words && !strchr(word, ' ') &&
           strstr(arena_format(scratch(), " %s ", words), arena_format(scratch(), " %s ", word));
}

/* Records as unsupported any part of the node that its translation would not read. */
static void note_unsupported_parts(resolver *self, const onnx_node *node)
{
    const onnx_op *op = node->op;
    if (!*node->domain && (node->opset < op->since || node->opset > ONNX_NEWEST_OPSET))
        onnx_note_unsupported(
            self->file, arena_format(scratch(), "%s of opset %" PRId64, op->name, node->opset));
    int input_count = node->inputs.count;
    while (input_count > 0 && !*node->inputs.items[input_count - 1])
        input_count--;
    if (input_count > op->max_inputs)
        onnx_note_unsupported(self->file,
                              arena_format(scratch(), "%s with %d inputs", op->name, input_count));
    for (int i = 0; i < node->attributes.count; i++) {
        const char *name = node->attributes.items[i].name;
        if (!lists_word(op->attributes, name))
            onnx_note_unsupported(
                self->file, arena_format(scratch(), "%s with the attribute %s", op->name, name));
    }
}

static void resolve_callee(resolver *self, onnx_node *node)
{
    node->function =
        map_get_string(&self->functions, function_key(node->domain, node->op_type, node->overload));
    if (node->function)
        return;
    const char *name = *node->domain
                           ? arena_format(scratch(), "%s::%s", node->domain, node->op_type)
                           : node->op_type;
    node->op = onnx_find_op(name);
    if (!node->op)
        node->op = onnx_custom_op(self->file->arena, node);
    if (!node->op) {
        onnx_note_unsupported(self->file, name);
        return;
    }
    const int64_t *opset = map_get_string(self->opsets, node->domain);
    if (!opset)
        opset = map_get_string(&self->file->opsets, node->domain);
    if (!opset)
        wire_fail(self->file->path, "it names no opset for %s", name);
    node->opset = *opset;
    note_unsupported_parts(self, node);
}

/* The ONNX type of the named value if it is a narrow weight, such as int4; otherwise 0. Only ops
 * that opt in may read such a weight, since others would mistake it for 8-bit integers. */
static int64_t narrow_type_of(const resolver *self, const char *name, const onnx_op *reader)
{
    const onnx_tensor *stored = map_get_string(&self->file->narrow_weights, name);
    if (stored && !(reader && reader->takes_narrow_weights))
        onnx_note_unsupported(self->file, onnx_type_text(stored->type));
    return stored ? stored->type : 0;
}

/* Also resolves the node's subgraphs, to learn their outer values. */
static string_vec dependencies_of(resolver *self, const onnx_node *node)
{
    string_vec dependencies = {0};
    for (int i = 0; i < node->inputs.count; i++) {
        if (*node->inputs.items[i])
            VEC_PUSH(scratch(), &dependencies, node->inputs.items[i]);
    }
    for (int i = 0; i < node->attributes.count; i++) {
        onnx_graph *inner = node->attributes.items[i].graph;
        if (inner)
            resolve_graph(self, inner);
        for (int j = 0; inner && j < inner->outer_values.count; j++)
            VEC_PUSH(scratch(), &dependencies, inner->outer_values.items[j]);
    }
    return dependencies;
}

typedef struct graph_sort {
    const onnx_file *file;
    onnx_graph *graph;
    map producers;       /* By name, the entry of the node that produces each value. */
    sort_entry external; /* Stands as the producer of inputs and outer values. */
} graph_sort;

static void add_producer(graph_sort *order, const char *name, sort_entry *producer)
{
    void **slot = map_at_string(scratch(), &order->producers, name);
    if (*slot || (producer->node && map_get_string(&order->graph->initialisers, name)))
        wire_fail(order->file->path, "it defines '%s' twice", name);
    *slot = producer;
}

/* The producer of a value, or NULL for an initialiser. A name that the graph does not define
 * becomes an outer value, and also gives NULL the first time. */
static sort_entry *producer_of(graph_sort *order, const char *name)
{
    sort_entry *producer = map_get_string(&order->producers, name);
    if (!producer && !map_get_string(&order->graph->initialisers, name)) {
        VEC_PUSH(order->file->arena, &order->graph->outer_values, name);
        add_producer(order, name, &order->external);
    }
    return producer;
}

/* Appends the node after its dependencies. The stack is explicit, since chains can be long. */
static void append_in_order(graph_sort *order, sort_entry *root, sort_entry **stack)
{
    int depth = 0;
    stack[depth++] = root;
    while (depth > 0) {
        sort_entry *top = stack[depth - 1];
        top->state = ON_STACK;
        if (top->next_dependency == top->dependencies.count) {
            top->state = SORTED;
            order->graph->nodes.items[order->graph->nodes.count++] = top->node;
            depth--;
            continue;
        }
        sort_entry *producer = producer_of(order, top->dependencies.items[top->next_dependency++]);
        if (producer && producer->state == ON_STACK)
            wire_fail(order->file->path, "the node %s depends on itself", producer->node->where);
        if (producer && producer->state == UNSEEN)
            stack[depth++] = producer;
    }
}

static void resolve_graph(resolver *self, onnx_graph *graph)
{
    graph_sort order = {.file = self->file, .graph = graph, .external.state = SORTED};
    for (int i = 0; i < graph->inputs.count; i++)
        add_producer(&order, graph->inputs.items[i].name, &order.external);
    int count = graph->nodes.count;
    sort_entry *nodes = ARENA_ARRAY(scratch(), sort_entry, count);
    for (int i = 0; i < count; i++) {
        onnx_node *node = graph->nodes.items[i];
        resolve_callee(self, node);
        for (int j = node->inputs.count - 1; j >= 0; j--)
            node->narrow_type = narrow_type_of(self, node->inputs.items[j], node->op);
        nodes[i] = (sort_entry){.node = node, .dependencies = dependencies_of(self, node)};
        for (int j = 0; j < node->outputs.count; j++) {
            if (*node->outputs.items[j])
                add_producer(&order, node->outputs.items[j], &nodes[i]);
        }
    }
    graph->nodes.count = 0;
    sort_entry **stack = ARENA_ARRAY(scratch(), sort_entry *, count);
    for (int i = 0; i < count; i++) {
        if (nodes[i].state == UNSEEN)
            append_in_order(&order, &nodes[i], stack);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        producer_of(&order, graph->outputs.items[i].name);
        narrow_type_of(self, graph->outputs.items[i].name, NULL);
    }
}

/* For the main graph or a function's body, which may read no outer value. */
static void resolve_closed_graph(resolver *self, onnx_graph *graph, const map *opsets)
{
    self->opsets = opsets;
    resolve_graph(self, graph);
    if (graph->outer_values.count > 0)
        wire_fail(self->file->path, "it uses '%s', which nothing defines",
                  graph->outer_values.items[0]);
}

void onnx_resolve(onnx_file *file)
{
    resolver self = {.file = file};
    for (int i = 0; i < file->functions.count; i++) {
        onnx_function *function = file->functions.items[i];
        const char *key = function_key(function->domain, function->name, function->overload);
        *map_at_string(scratch(), &self.functions, key) = function;
    }
    resolve_closed_graph(&self, file->graph, &file->opsets);
    for (int i = 0; i < file->functions.count; i++) {
        onnx_function *function = file->functions.items[i];
        resolve_closed_graph(&self, &function->graph, &function->opsets);
    }
}
