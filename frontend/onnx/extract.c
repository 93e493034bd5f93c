/* dg_model_extract: a model of a subgraph of another. The two share their nodes and weights. */
#include "base/error.h"
#include "frontend/model/model.h"
#include "frontend/onnx/proto.h"

static int find_port(const dg_tensor_info *const *ports, int count, const char *name,
                     const char *kind)
{
    EXPECT_NOT_NULL(name);
    for (int i = 0; i < count; i++) {
        if (strcmp(ports[i]->name, name) == 0)
            return i;
    }
    raise_at(name, DG_ERROR_ARGUMENT, "the model has no %s '%s'", kind, name);
}

static void select_outputs(dg_model *submodel, onnx_graph *graph, const char *const *names,
                           int count)
{
    dg_model_info *info = &submodel->info;
    const dg_tensor_info **described = ARENA_ARRAY(submodel->arena, const dg_tensor_info *, count);
    onnx_port_vec ports = {0};
    for (int i = 0; i < count; i++) {
        described[i] =
            info->outputs[find_port(info->outputs, info->output_count, names[i], "output")];
        VEC_PUSH(submodel->arena, &ports, {.name = described[i]->name});
    }
    graph->outputs = ports;
    info->outputs = described;
    info->output_count = count;
}

/* Turns initialisers into inputs. They need not be removed, since interpreting looks a name up
 * among the inputs first. */
static void add_inputs(dg_model *submodel, onnx_graph *graph, const char *const *names, int count)
{
    dg_model_info *info = &submodel->info;
    VEC(const dg_tensor_info *) inputs = {0};
    for (int i = 0; i < info->input_count; i++)
        VEC_PUSH(submodel->arena, &inputs, info->inputs[i]);
    const dg_tensor_info **remaining = ARENA_COPY(submodel->arena, const dg_tensor_info *,
                                                  info->overridable, info->overridable_count);
    for (int i = 0; i < count; i++) {
        int index =
            find_port(remaining, info->overridable_count, names[i], "overridable initialiser");
        VEC_PUSH(submodel->arena, &inputs, remaining[index]);
        info->overridable_count--;
        for (int j = index; j < info->overridable_count; j++)
            remaining[j] = remaining[j + 1];
    }
    info->overridable = remaining;
    info->inputs = inputs.items;
    info->input_count = inputs.count;
    graph->inputs = (onnx_port_vec){0};
    for (int i = 0; i < inputs.count; i++)
        VEC_PUSH(submodel->arena, &graph->inputs, {.name = inputs.items[i]->name});
}

static void mark_needed(map *needed, const char *name)
{
    if (*name)
        *map_at_string(scratch(), needed, name) = needed;
}

static void mark_all_needed(map *needed, const string_vec *names)
{
    for (int i = 0; i < names->count; i++)
        mark_needed(needed, names->items[i]);
}

static bool produces_any(const onnx_node *node, const map *needed)
{
    for (int i = 0; i < node->outputs.count; i++) {
        if (map_get_string(needed, node->outputs.items[i]))
            return true;
    }
    return false;
}

/* The compiler would drop a dead node's kernels, but keep its requirements and its checks. */
static void drop_dead_nodes(arena *owner, onnx_graph *graph)
{
    map needed = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        mark_needed(&needed, graph->outputs.items[i].name);
    int count = graph->nodes.count;
    onnx_node **live = ARENA_ARRAY(owner, onnx_node *, count);
    int first = count;
    for (int i = count - 1; i >= 0; i--) {
        onnx_node *node = graph->nodes.items[i];
        if (!produces_any(node, &needed))
            continue;
        live[--first] = node;
        mark_all_needed(&needed, &node->inputs);
        for (int j = 0; j < node->attributes.count; j++) {
            if (node->attributes.items[j].graph)
                mark_all_needed(&needed, &node->attributes.items[j].graph->outer_values);
        }
    }
    graph->nodes.items = live + first;
    graph->nodes.count = count - first;
}

dg_status dg_model_extract(dg_model *model, const char *const *outputs, int output_count,
                           const char *const *overridden, int overridden_count, dg_model **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    *out = NULL;
    if (!model || !outputs || output_count < 1 || overridden_count < 0 ||
        (overridden_count > 0 && !overridden))
        raise_error(DG_ERROR_ARGUMENT, "dg_model_extract needs a model, at least one output, and "
                                       "as many names as it counts");
    model_expect_body(model);
    if (!model->from_file)
        raise_error(DG_ERROR_ARGUMENT, "only a model from an ONNX file has parts to extract");

    arena *owner = arena_new_child(scratch());
    model_defer(owner, model_retain(model));
    onnx_file *file = ARENA_COPY(owner, onnx_file, model->user, 1);
    file->graph = ARENA_COPY(owner, onnx_graph, file->graph, 1);
    dg_model *submodel = model_new(owner);
    submodel->info = model->info;
    submodel->body = model->body;
    submodel->user = file;
    submodel->from_file = true;
    submodel->exported_dims = model->exported_dims;
    select_outputs(submodel, file->graph, outputs, output_count);
    add_inputs(submodel, file->graph, overridden, overridden_count);
    drop_dead_nodes(owner, file->graph);
    submodel->info.node_count = file->graph->nodes.count;
    arena_undefer(scratch(), owner);
    *out = submodel;
    return DG_OK;
}
