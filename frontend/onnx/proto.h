/* An ONNX file as plain structs. Their strings are never NULL unless a comment says so. */
#ifndef DIMGUARD_FRONTEND_ONNX_PROTO_H
#define DIMGUARD_FRONTEND_ONNX_PROTO_H

#include "base/map.h"
#include "base/model_files.h"
#include "base/vec.h"
#include "frontend/onnx/wire.h"
#include "frontend/tensor/tensor.h"

/* The deepest nesting of subgraphs and function calls. */
#define ONNX_MAX_NESTING 64
#define ONNX_MAX_NODES 250000

typedef VEC(int64_t) int64_vec;

typedef struct onnx_tensor {
    const char *name;
    int64_t type;    /* ONNX's number for the element type. */
    rt_tensor plain; /* Set only if that type is supported. */
    int narrow_bits; /* The width of a narrow type (see types.h), else 0. Data stays packed. */
} onnx_tensor;

/* Numbered as in the file. */
typedef enum onnx_attribute_type {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} onnx_attribute_type;

/* A single float, int or string is a list of one. */
typedef struct onnx_attribute {
    const char *name;
    int64_t type;
    const char *reference; /* In a function: the caller's attribute that gives the value. */
    VEC(float) floats;
    int64_vec ints;
    string_vec strings;
    const onnx_tensor *tensor;
    struct onnx_graph *graph;
} onnx_attribute;

typedef VEC(onnx_attribute) onnx_attribute_vec;

typedef struct onnx_node {
    const char *where; /* Its name, or its op and output if it has none. */
    const char *op_type;
    const char *domain; /* Empty for the default one. */
    const char *overload;
    string_vec inputs; /* An omitted input or output has an empty name. */
    string_vec outputs;
    onnx_attribute_vec attributes;

    /* Set by onnx_resolve: the version of its domain, and what it calls. */
    int64_t opset;
    const struct onnx_op *op;
    const struct onnx_function *function;
    int64_t narrow_type; /* The ONNX type of its first input if that is a narrow weight, else 0. */

    bool scales_rows; /* Set by onnx_scale_rows: it quantises each row by a scale of its own. */
} onnx_node;

/* An input or output of a graph. */
typedef struct onnx_port {
    const char *name;
    bool is_non_tensor; /* A sequence, map, optional or sparse tensor. */
    int64_t type;       /* 0 where unknown. */
    bool has_shape;
    int64_vec sizes; /* Negative where not fixed. */
    string_vec dims; /* Each axis's symbolic name, or an empty string. */
} onnx_port;

typedef VEC(onnx_port) onnx_port_vec;

typedef struct onnx_graph {
    VEC(onnx_node *) nodes;
    onnx_port_vec inputs; /* In the main graph, without those that have an initialiser. */
    onnx_port_vec initialised_inputs; /* Those that `inputs` leaves out. */
    onnx_port_vec outputs;
    map initialisers;            /* By name, each an onnx_tensor. */
    string_vec outer_values;     /* Set by onnx_resolve: the names that it reads from outside. */
    const char *exported_ranges; /* As PyTorch's exporter wrote them, or NULL. */
} onnx_graph;

typedef struct onnx_function {
    const char *name;
    const char *domain;
    const char *overload;
    onnx_graph graph;
    onnx_attribute_vec defaults;
    map opsets; /* By domain, each an int64_t. */
} onnx_function;

typedef struct onnx_file {
    const char *path;
    arena *arena;         /* Holds these structs. */
    rt_buffer *weights;   /* Keeps every tensor's data alive. The arena has a reference. */
    arena *weights_arena; /* The arena of that buffer, so that tensors may outlive the model. */
    model_files *files;   /* Reads the model's file and its external data. */
    map external_files;   /* By location, each a file_bytes. */
    string_vec external_locations;
    int64_t ir_version;
    const dg_model_metadata *metadata;
    onnx_graph *graph;
    VEC(onnx_function *) functions;
    map opsets;
    int node_count; /* Of all its graphs and functions. */
    int64_t weight_bytes;
    string_vec unsupported; /* Each op, attribute or type, once. */
    map unsupported_names;  /* The same, as a set. */
    map narrow_weights;     /* By name, the initialisers of all graphs that have a narrow type. */
} onnx_file;

/* Reads the file's bytes into `contents`, without parsing them. The result belongs to the arena
 * `files->owner`. */
onnx_file *onnx_open(model_files *files, const char *path, wire_message *contents);

/* Reads a model, without touching the weights that it stores as raw bytes. */
onnx_file *onnx_parse(model_files *files, const char *path);

/* Parses a TensorProto. Only an initialiser may have a narrow type. */
const onnx_tensor *onnx_parse_tensor(onnx_file *file, wire_message message, bool is_initialiser);

/* Adds to the file's `unsupported` list, and does not raise. */
void onnx_note_unsupported(onnx_file *file, const char *what);

/* A frozen tensor over the data. */
dg_tensor *onnx_tensor_value(const onnx_tensor *tensor);

/* A file of one TensorProto, as in ONNX's test data. The tensor belongs to the innermost scope, and
 * its name, which may be empty, to the scratch arena. */
dg_tensor *onnx_read_tensor_file(const char *path, const char **name);

#endif
