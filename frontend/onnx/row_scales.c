#include "frontend/onnx/row_scales.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

/* They broadcast the scale and the zero point of their first input. A convolution cannot. */
static bool takes_row_scales(const onnx_node *node)
{
    static const char *const readers[] = {"MatMulInteger", "MatMulIntegerToFloat", "QAttention",
                                          "DequantizeLinear"};
    for (int i = 0; i < COUNT_OF(readers); i++)
        if (strcmp(node->op_type, readers[i]) == 0)
            return !node->function;
    return false;
}

static void note_all(map *names, const string_vec *list, int first)
{
    for (int i = first; i < list->count; i++)
        (void)map_add_string(scratch(), names, list->items[i]);
}

static void scale_rows_in(const onnx_graph *graph)
{
    map needed_whole = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        (void)map_add_string(scratch(), &needed_whole, graph->outputs.items[i].name);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        onnx_node *node = graph->nodes.items[i];
        if (strcmp(node->op_type, "DynamicQuantizeLinear") == 0 && node->outputs.count > 0)
            node->scales_rows = !map_get_string(&needed_whole, node->outputs.items[0]);
        node->scales_rows |= strcmp(node->op_type, "DynamicQuantizeMatMul") == 0;
        note_all(&needed_whole, &node->inputs, takes_row_scales(node));
        for (int k = 0; k < node->attributes.count; k++) {
            const onnx_graph *body = node->attributes.items[k].graph;
            if (body) {
                note_all(&needed_whole, &body->captures, 0);
                scale_rows_in(body);
            }
        }
    }
}

void onnx_scale_rows(onnx_file *file)
{
    scale_rows_in(file->graph);
    for (int i = 0; i < file->functions.count; i++)
        scale_rows_in(&file->functions.items[i]->graph);
}
