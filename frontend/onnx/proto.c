/* Reads the messages of onnx.proto that a model needs, and skips the others. */
#include "frontend/onnx/proto.h"

#include "base/error.h"
#include "frontend/onnx/metadata.h"

/* Protobuf field numbers. */
enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_FUNCTION = 25
};
enum {
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2
};
enum {
    PORT_NAME = 1,
    PORT_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_DENOTATION = 6
};
enum {
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_NAME = 2
};

enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALISER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE = 15,
    GRAPH_METADATA = 16,
};

enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
};

enum {
    /* Fields of AttributeProto. */
    VALUE_NAME = 1,
    VALUE_FLOAT = 2,
    VALUE_INT = 3,
    VALUE_STRING = 4,
    VALUE_TENSOR = 5,
    VALUE_GRAPH = 6,
    VALUE_FLOATS = 7,
    VALUE_INTS = 8,
    VALUE_STRINGS = 9,
    VALUE_TYPE = 20,
    VALUE_REFERENCE = 21,
};

enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,
};

static onnx_graph *parse_graph(onnx_file *file, wire_message message, int depth);

void onnx_note_unsupported(onnx_file *file, const char *what)
{
    void **seen = map_at_string(file->arena, &file->unsupported_names, what);
    if (!*seen) {
        *seen = arena_strdup(file->arena, what);
        VEC_PUSH(file->arena, &file->unsupported, *seen);
    }
}

static const char *parse_domain(onnx_file *file, const wire_field *field)
{
    const char *domain = wire_string(file->arena, field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void parse_opset(onnx_file *file, wire_message message, map *opsets)
{
    const char *domain = "";
    int64_t *version = ARENA_NEW(file->arena, int64_t);
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == OPSET_DOMAIN)
            domain = parse_domain(file, &field);
        else if (field.number == OPSET_VERSION)
            *version = wire_int(&field);
    }
    *map_at_string(file->arena, opsets, domain) = version;
}

static void parse_dim(onnx_file *file, wire_message message, onnx_port *port)
{
    int64_t size = -1;
    const char *name = "";
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == DIM_SIZE)
            size = wire_int(&field);
        else if (field.number == DIM_NAME)
            name = wire_string(file->arena, &field);
    }
    VEC_PUSH(file->arena, &port->sizes, size);
    VEC_PUSH(file->arena, &port->dims, name);
}

static void parse_tensor_type(onnx_file *file, wire_message message, onnx_port *port)
{
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == TYPE_ELEMENT)
            port->type = wire_int(&field);
        if (field.number != TYPE_SHAPE)
            continue;
        port->has_shape = true;
        wire_message dims = wire_inner(&field);
        for (wire_field dim; wire_next(&dims, &dim);) {
            if (dim.number == SHAPE_DIM)
                parse_dim(file, wire_inner(&dim), port);
        }
    }
}

static onnx_port parse_port(onnx_file *file, wire_message message)
{
    onnx_port port = {.name = ""};
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == PORT_NAME)
            port.name = wire_string(file->arena, &field);
        if (field.number != PORT_TYPE)
            continue;
        wire_message type = wire_inner(&field);
        for (wire_field kind; wire_next(&type, &kind);) {
            if (kind.number == TYPE_TENSOR)
                parse_tensor_type(file, wire_inner(&kind), &port);
            else if (kind.number != TYPE_DENOTATION)
                port.is_non_tensor = true;
        }
    }
    return port;
}

static void parse_attribute_value(onnx_file *file, wire_field *field, onnx_attribute *attribute)
{
    uint64_t bits = 0;
    if (field->number == VALUE_FLOAT || field->number == VALUE_FLOATS) {
        for (float value = 0; wire_next_number(field, PB_WT_32BIT, &bits);) {
            memcpy(&value, &bits, sizeof value);
            VEC_PUSH(file->arena, &attribute->floats, value);
        }
    } else if (field->number == VALUE_INT || field->number == VALUE_INTS) {
        while (wire_next_number(field, PB_WT_VARINT, &bits))
            VEC_PUSH(file->arena, &attribute->ints, (int64_t)bits);
    } else if (field->number == VALUE_STRING || field->number == VALUE_STRINGS) {
        file_bytes bytes = wire_inner(field).rest;
        VEC_PUSH(file->arena, &attribute->strings,
                 arena_strndup(file->arena, (const char *)bytes.data, bytes.size));
    } else if (field->number == VALUE_TENSOR) {
        attribute->tensor = onnx_parse_tensor(file, wire_inner(field), false);
    }
}

static onnx_attribute parse_attribute(onnx_file *file, wire_message message, int depth)
{
    onnx_attribute attribute = {.name = "", .reference = ""};
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == VALUE_NAME)
            attribute.name = wire_string(file->arena, &field);
        else if (field.number == VALUE_TYPE)
            attribute.type = wire_int(&field);
        else if (field.number == VALUE_REFERENCE)
            attribute.reference = wire_string(file->arena, &field);
        else if (field.number == VALUE_GRAPH)
            attribute.graph = parse_graph(file, wire_inner(&field), depth + 1);
        else
            parse_attribute_value(file, &field, &attribute);
    }
    return attribute;
}

static onnx_node *parse_node(onnx_file *file, wire_message message, int depth)
{
    if (++file->node_count > ONNX_MAX_NODES)
        raise_at(NULL, DG_ERROR_LIMIT, "%s has more than %d nodes", file->path, ONNX_MAX_NODES);
    arena *owner = file->arena;
    onnx_node *node = ARENA_NEW(owner, onnx_node);
    node->where = node->op_type = node->domain = node->overload = "";
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == NODE_INPUT)
            VEC_PUSH(owner, &node->inputs, wire_string(owner, &field));
        else if (field.number == NODE_OUTPUT)
            VEC_PUSH(owner, &node->outputs, wire_string(owner, &field));
        else if (field.number == NODE_NAME)
            node->where = wire_string(owner, &field);
        else if (field.number == NODE_OP)
            node->op_type = wire_string(owner, &field);
        else if (field.number == NODE_ATTRIBUTE)
            VEC_PUSH(owner, &node->attributes, parse_attribute(file, wire_inner(&field), depth));
        else if (field.number == NODE_DOMAIN)
            node->domain = parse_domain(file, &field);
        else if (field.number == NODE_OVERLOAD)
            node->overload = wire_string(owner, &field);
    }
    if (!*node->op_type)
        wire_fail(file->path, "a node has no op");
    if (!*node->where)
        node->where = arena_format(owner, "%s(%s)", node->op_type,
                                   node->outputs.count > 0 ? node->outputs.items[0] : "");
    return node;
}

static void separate_initialised_inputs(arena *owner, onnx_graph *graph)
{
    int kept = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!map_get_string(&graph->initialisers, graph->inputs.items[i].name))
            graph->inputs.items[kept++] = graph->inputs.items[i];
        else
            VEC_PUSH(owner, &graph->initialised_inputs, graph->inputs.items[i]);
    }
    graph->inputs.count = kept;
}

static onnx_graph *parse_graph(onnx_file *file, wire_message message, int depth)
{
    if (depth > ONNX_MAX_NESTING)
        raise_at(NULL, DG_ERROR_LIMIT, "the graphs of %s are nested more than %d deep", file->path,
                 ONNX_MAX_NESTING);
    arena *owner = file->arena;
    onnx_graph *graph = ARENA_NEW(owner, onnx_graph);
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == GRAPH_NODE) {
            VEC_PUSH(owner, &graph->nodes, parse_node(file, wire_inner(&field), depth));
        } else if (field.number == GRAPH_INITIALISER) {
            const onnx_tensor *tensor = onnx_parse_tensor(file, wire_inner(&field), true);
            if (tensor->narrow_bits)
                *map_at_string(owner, &file->narrow_weights, tensor->name) = (void *)tensor;
            *map_at_string(owner, &graph->initialisers, tensor->name) = (void *)tensor;
        } else if (field.number == GRAPH_INPUT) {
            VEC_PUSH(owner, &graph->inputs, parse_port(file, wire_inner(&field)));
        } else if (field.number == GRAPH_OUTPUT) {
            VEC_PUSH(owner, &graph->outputs, parse_port(file, wire_inner(&field)));
        } else if (field.number == GRAPH_METADATA) {
            wire_entry entry = wire_parse_entry(wire_inner(&field));
            if (strcmp(entry.key, "pkg.torch.export.ExportedProgram.range_constraints") == 0)
                graph->exported_ranges = arena_strdup(owner, entry.value);
        } else if (field.number == GRAPH_SPARSE) {
            raise_at(NULL, DG_ERROR_UNSUPPORTED,
                     "%s has sparse initialisers, which are not supported", file->path);
        }
    }
    if (depth == 0)
        separate_initialised_inputs(owner, graph);
    return graph;
}

static onnx_function *parse_function(onnx_file *file, wire_message message)
{
    arena *owner = file->arena;
    onnx_function *function = ARENA_NEW(owner, onnx_function);
    onnx_graph *graph = &function->graph;
    function->name = function->domain = function->overload = "";
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == FUNCTION_NAME)
            function->name = wire_string(owner, &field);
        else if (field.number == FUNCTION_INPUT)
            VEC_PUSH(owner, &graph->inputs, {.name = wire_string(owner, &field)});
        else if (field.number == FUNCTION_OUTPUT)
            VEC_PUSH(owner, &graph->outputs, {.name = wire_string(owner, &field)});
        else if (field.number == FUNCTION_NODE)
            VEC_PUSH(owner, &graph->nodes, parse_node(file, wire_inner(&field), 1));
        else if (field.number == FUNCTION_OPSET)
            parse_opset(file, wire_inner(&field), &function->opsets);
        else if (field.number == FUNCTION_DOMAIN)
            function->domain = parse_domain(file, &field);
        else if (field.number == FUNCTION_DEFAULT)
            VEC_PUSH(owner, &function->defaults, parse_attribute(file, wire_inner(&field), 1));
        else if (field.number == FUNCTION_OVERLOAD)
            function->overload = wire_string(owner, &field);
    }
    return function;
}

onnx_file *onnx_open(model_files *files, const char *path, wire_message *contents)
{
    arena *owner = files->owner;
    onnx_file *file = ARENA_NEW(owner, onnx_file);
    file->path = arena_strdup(owner, path);
    file->arena = owner;
    file->files = files;
    arena *weights = file->weights_arena = arena_new_child(owner);
    *contents = (wire_message){file->path, model_files_read(files, weights, path)};
    file->weights =
        rt_buffer_wrap((void *)contents->rest.data, contents->rest.size, arena_free, weights);
    arena_undefer(owner, weights);
    rt_buffer_defer(owner, file->weights);
    return file;
}

onnx_file *onnx_parse(model_files *files, const char *path)
{
    arena *owner = files->owner;
    wire_message message;
    onnx_file *file = onnx_open(files, path, &message);
    wire_message whole = message;
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == MODEL_IR_VERSION && field.type == PB_WT_VARINT)
            file->ir_version = wire_int(&field);
        else if (field.number == MODEL_GRAPH)
            file->graph = parse_graph(file, wire_inner(&field), 0);
        else if (field.number == MODEL_OPSET)
            parse_opset(file, wire_inner(&field), &file->opsets);
        else if (field.number == MODEL_FUNCTION)
            VEC_PUSH(owner, &file->functions, parse_function(file, wire_inner(&field)));
    }
    if (!file->graph)
        wire_fail(path, "it has no graph");
    if (file->opsets.count == 0)
        wire_fail(path, "it names no opset, and may be cut short");
    file->metadata = onnx_parse_metadata(owner, whole);
    return file;
}
