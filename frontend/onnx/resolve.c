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
typedef struct pending {
    onnx_node *node;
    string_vec needs; /* Its inputs, and the values that its subgraphs capture. */
    int next_need;
    enum {
        UNSEEN,
        WAITING,
        PLACED
    } state;
} pending;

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
static void expect_understood(resolver *self, const onnx_node *node)
{
    const onnx_op *op = node->op;
    if (!*node->domain && (node->opset < op->since || node->opset > ONNX_NEWEST_OPSET))
        onnx_note_unsupported(
            self->file, arena_format(scratch(), "%s of opset %" PRId64, op->name, node->opset));
    int given = node->inputs.count;
    while (given > 0 && !*node->inputs.items[given - 1])
        given--;
    if (given > op->max_inputs)
        onnx_note_unsupported(self->file,
                              arena_format(scratch(), "%s with %d inputs", op->name, given));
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
    expect_understood(self, node);
}

/* The ONNX type of a weight whose type has no dtype, such as int4; otherwise 0. Only ops that opt
 * in may read such a weight, since others would mistake it for 8-bit integers. */
static int64_t narrow_type_of(const resolver *self, const char *name, const onnx_op *reader)
{
    const onnx_tensor *stored = map_get_string(&self->file->small_integers, name);
    if (stored && !(reader && reader->takes_narrow_weights))
        onnx_note_unsupported(self->file, onnx_type_text(stored->type));
    return stored ? stored->type : 0;
}

static string_vec needs_of(resolver *self, const onnx_node *node)
{
    string_vec needs = {0};
    for (int i = 0; i < node->inputs.count; i++) {
        if (*node->inputs.items[i])
            VEC_PUSH(scratch(), &needs, node->inputs.items[i]);
    }
    for (int i = 0; i < node->attributes.count; i++) {
        onnx_graph *inner = node->attributes.items[i].graph;
        if (inner)
            resolve_graph(self, inner);
        for (int j = 0; inner && j < inner->outer_values.count; j++)
            VEC_PUSH(scratch(), &needs, inner->outer_values.items[j]);
    }
    return needs;
}

typedef struct ordering {
    const onnx_file *file;
    onnx_graph *graph;
    map sources;   /* By name, the pending node that gives each value. */
    pending given; /* The source of values that no node produces. */
} ordering;

static void add_source(ordering *order, const char *name, pending *source)
{
    void **slot = map_at_string(scratch(), &order->sources, name);
    if (*slot || (source->node && map_get_string(&order->graph->initialisers, name)))
        wire_fail(order->file->path, "it defines '%s' twice", name);
    *slot = source;
}

/* The producer of a value, or NULL for an initialiser. A name that the graph does not define
 * becomes an outer value, and also gives NULL the first time. */
static pending *source_of(ordering *order, const char *name)
{
    pending *source = map_get_string(&order->sources, name);
    if (!source && !map_get_string(&order->graph->initialisers, name)) {
        VEC_PUSH(order->file->arena, &order->graph->outer_values, name);
        add_source(order, name, &order->given);
    }
    return source;
}

/* Appends the node after its dependencies. The stack is explicit, since chains can be long. */
static void place(ordering *order, pending *wanted, pending **stack)
{
    int depth = 0;
    stack[depth++] = wanted;
    while (depth > 0) {
        pending *top = stack[depth - 1];
        top->state = WAITING;
        if (top->next_need == top->needs.count) {
            top->state = PLACED;
            order->graph->nodes.items[order->graph->nodes.count++] = top->node;
            depth--;
            continue;
        }
        pending *source = source_of(order, top->needs.items[top->next_need++]);
        if (source && source->state == WAITING)
            wire_fail(order->file->path, "the node %s depends on itself", source->node->where);
        if (source && source->state == UNSEEN)
            stack[depth++] = source;
    }
}

static void resolve_graph(resolver *self, onnx_graph *graph)
{
    ordering order = {.file = self->file, .graph = graph, .given.state = PLACED};
    for (int i = 0; i < graph->inputs.count; i++)
        add_source(&order, graph->inputs.items[i].name, &order.given);
    int count = graph->nodes.count;
    pending *nodes = ARENA_ARRAY(scratch(), pending, count);
    for (int i = 0; i < count; i++) {
        onnx_node *node = graph->nodes.items[i];
        resolve_callee(self, node);
        for (int j = node->inputs.count - 1; j >= 0; j--)
            node->narrow_type = narrow_type_of(self, node->inputs.items[j], node->op);
        nodes[i] = (pending){.node = node, .needs = needs_of(self, node)};
        for (int j = 0; j < node->outputs.count; j++) {
            if (*node->outputs.items[j])
                add_source(&order, node->outputs.items[j], &nodes[i]);
        }
    }
    graph->nodes.count = 0;
    pending **stack = ARENA_ARRAY(scratch(), pending *, count);
    for (int i = 0; i < count; i++) {
        if (nodes[i].state == UNSEEN)
            place(&order, &nodes[i], stack);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        source_of(&order, graph->outputs.items[i].name);
        narrow_type_of(self, graph->outputs.items[i].name, NULL);
    }
}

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
