#include "frontend/onnx/row_scales.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "frontend/onnx/families.h"

typedef VEC(const onnx_node *) reader_vec;

/* The nodes that read each value in a graph. */
typedef struct reader_index {
    const onnx_graph *graph;
    map readers;  /* From a value's name to a reader_vec. */
    map escaping; /* The names of the graph's outputs and of its subgraphs' outer values. */
    /* The nodes known to work with a per-row scale from the quantisation being checked. */
    map accepted;
} reader_index;

static bool node_is(const onnx_node *node, const char *type)
{
    /* A custom op may have the same name in a domain of its own. */
    bool is_built_in = !node->function && node->op && onnx_find_op(node->op->name);
    return is_built_in && strcmp(node->op_type, type) == 0 && node->inputs.count > 0 &&
           node->outputs.count > 0;
}

static bool is_named(const string_vec *names, int name_index, const char *name)
{
    return name_index < names->count && strcmp(names->items[name_index], name) == 0;
}

static reader_vec readers_of(const reader_index *index, const char *name)
{
    const reader_vec *found = *name ? map_get_string(&index->readers, name) : NULL;
    return found ? *found : (reader_vec){0};
}

/* The one node that reads this one's result, if it is of that type; or NULL. */
static const onnx_node *only_reader(const reader_index *index, const onnx_node *node,
                                    const char *type)
{
    const char *name = node->outputs.items[0];
    reader_vec readers = readers_of(index, name);
    return readers.count == 1 && node_is(readers.items[0], type) &&
                   !map_get_string(&index->escaping, name)
               ? readers.items[0]
               : NULL;
}

static bool has_matrix_weight(const reader_index *index, const onnx_node *matmul)
{
    const onnx_tensor *weight =
        matmul->inputs.count > 1
            ? map_get_string(&index->graph->initialisers, matmul->inputs.items[1])
            : NULL;
    return weight && weight->plain.rank == 2;
}

/* Matches Cast(MatMulInteger(...)) * (scale * the weight's scale), as quantisers write it, and
 * accepts the Mul that reads `scale`. */
static bool accept_scaled_matmul(reader_index *index, const onnx_node *matmul, const char *scale)
{
    const onnx_node *cast = only_reader(index, matmul, "Cast");
    const onnx_node *scaled = cast ? only_reader(index, cast, "Mul") : NULL;
    reader_vec readers = readers_of(index, scale);
    for (int i = 0; scaled && i < readers.count; i++) {
        const onnx_node *reader = readers.items[i];
        if (reader == scaled ||
            (node_is(reader, "Mul") && only_reader(index, reader, "Mul") == scaled)) {
            (void)map_add_pointer(scratch(), &index->accepted, reader);
            return true;
        }
    }
    return false;
}

/* Whether the node would broadcast a per-row scale along the right axis, which a convolution would
 * not. `quantised` names DynamicQuantizeLinear's outputs: values, scale and zero point. */
static bool takes_row_scales(reader_index *index, const onnx_node *node,
                             const string_vec *quantised)
{
    if (!is_named(&node->inputs, 0, quantised->items[0]) ||
        is_named(&node->inputs, 1, quantised->items[0]))
        return false;
    if (node_is(node, "MatMulInteger"))
        return has_matrix_weight(index, node) && quantised->count > 1 &&
               accept_scaled_matmul(index, node, quantised->items[1]);
    return (node_is(node, "MatMulIntegerToFloat") && has_matrix_weight(index, node)) ||
           node_is(node, "QAttention") || node_is(node, "DequantizeLinear");
}

/* Whether a DynamicQuantizeLinear with these outputs may use a scale for each row. That changes the
 * shapes of its scale and zero point, so only accepted nodes may read them. */
static bool can_scale_rows(reader_index *index, const string_vec *quantised)
{
    index->accepted = (map){0};
    for (int i = 0; i < quantised->count; i++) {
        if (map_get_string(&index->escaping, quantised->items[i]))
            return false;
        reader_vec readers = readers_of(index, quantised->items[i]);
        for (int k = 0; k < readers.count; k++) {
            if (i == 0 && takes_row_scales(index, readers.items[k], quantised))
                (void)map_add_pointer(scratch(), &index->accepted, readers.items[k]);
            else if (i == 0 || !map_get_pointer(&index->accepted, readers.items[k]))
                return false;
        }
    }
    return true;
}

static void add_reader(reader_index *index, const char *name, const onnx_node *node)
{
    void **readers = map_at_string(scratch(), &index->readers, name);
    if (!*readers)
        *readers = ARENA_ARRAY(scratch(), reader_vec, 1);
    VEC_PUSH(scratch(), (reader_vec *)*readers, node);
}

static void scale_rows_in(const onnx_graph *graph)
{
    reader_index index = {.graph = graph};
    for (int i = 0; i < graph->outputs.count; i++)
        (void)map_add_string(scratch(), &index.escaping, graph->outputs.items[i].name);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        onnx_node *node = graph->nodes.items[i];
        node->scales_rows =
            (node_is(node, "DynamicQuantizeLinear") && can_scale_rows(&index, &node->outputs)) ||
            (node_is(node, "DynamicQuantizeMatMul") && has_matrix_weight(&index, node));
        for (int k = 0; k < node->inputs.count; k++)
            add_reader(&index, node->inputs.items[k], node);
        for (int k = 0; k < node->attributes.count; k++) {
            const onnx_graph *body = node->attributes.items[k].graph;
            for (int c = 0; body && c < body->outer_values.count; c++)
                (void)map_add_string(scratch(), &index.escaping, body->outer_values.items[c]);
            if (body)
                scale_rows_in(body);
        }
    }
}

void onnx_scale_rows(onnx_file *file)
{
    scale_rows_in(file->graph);
    for (int i = 0; i < file->functions.count; i++)
        scale_rows_in(&file->functions.items[i]->graph);
}
