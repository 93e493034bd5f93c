#include "frontend/onnx/load.h"

#include "base/file_kind.h"
#include "base/model_files.h"
#include "frontend/model/model.h"
#include "frontend/onnx/exported_ranges.h"
#include "frontend/onnx/interpret.h"
#include "frontend/onnx/resolve.h"
#include "frontend/onnx/row_scales.h"
#include "frontend/onnx/types.h"

/* Whether the name is one that exporters write for an unnamed dim. */
static bool is_placeholder(const char *dim)
{
    return !*dim || strcmp(dim, "?") == 0 || strcmp(dim, "None") == 0 || strcmp(dim, "-1") == 0;
}

/* Describes an input or output of the graph, and notes in the file if its type is unsupported. */
static const dg_tensor_info *describe_port(onnx_file *file, const onnx_port *port)
{
    dg_tensor_info *info = ARENA_NEW(file->arena, dg_tensor_info);
    info->name = port->name;
    info->has_dtype = onnx_dtype(port->type, &info->dtype);
    info->rank = -1;
    if (port->is_non_tensor)
        onnx_note_unsupported(file, "inputs or outputs that are not tensors");
    else if (!info->has_dtype && port->type != 0)
        onnx_note_unsupported(file, onnx_type_text(port->type));
    if (!port->has_shape)
        return info;
    if (port->sizes.count > DG_MAX_RANK)
        raise_at(port->name, DG_ERROR_LIMIT, "the rank %d is above the limit of %d",
                 port->sizes.count, DG_MAX_RANK);

    info->rank = port->sizes.count;
    int64_t *sizes = ARENA_ARRAY(file->arena, int64_t, info->rank);
    const char **dims = ARENA_ARRAY(file->arena, const char *, info->rank);
    for (int axis = 0; axis < info->rank; axis++) {
        const char *dim = port->dims.items[axis];
        sizes[axis] = port->sizes.items[axis] < 0 ? -1 : port->sizes.items[axis];
        if (sizes[axis] < 0)
            dims[axis] =
                is_placeholder(dim) ? arena_format(file->arena, "%s[%d]", port->name, axis) : dim;
    }
    info->sizes = sizes;
    info->dims = dims;
    info->written_dims = port->dims.items;
    return info;
}

static const dg_tensor_info *const *describe_ports(onnx_file *file, const onnx_port_vec *ports)
{
    const dg_tensor_info **infos = ARENA_ARRAY(file->arena, const dg_tensor_info *, ports->count);
    for (int i = 0; i < ports->count; i++)
        infos[i] = describe_port(file, &ports->items[i]);
    return infos;
}

/* Before IR version 4 every initialiser had to be listed as an input, and none was meant as one. */
static onnx_port_vec overridable_ports(const onnx_file *file)
{
    onnx_port_vec ports = {0};
    const onnx_port_vec *listed = &file->graph->initialised_inputs;
    for (int i = 0; file->ir_version >= 4 && i < listed->count; i++) {
        const onnx_port *port = &listed->items[i];
        dg_dtype dtype = DG_FLOAT32;
        if (!port->is_non_tensor && onnx_dtype(port->type, &dtype) &&
            port->sizes.count <= DG_MAX_RANK)
            VEC_PUSH(scratch(), &ports, *port);
    }
    return ports;
}

static void run_file(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const onnx_file *file = user;
    CATCH(frame) {
        dg_tensor *poison = tensor_poison();
        for (int i = 0; i < file->graph->outputs.count; i++)
            outputs[i] = poison;
        return;
    }
    onnx_interpret(file, inputs, outputs);
}

/* As onnx_parse, but if the file is of another known format, the error says which. */
static onnx_file *parse(model_files *files, const char *path)
{
    CATCH(frame) {
        if (error_status() == DG_ERROR_DAMAGED && files->list.count == 1)
            file_expect_no_other_kind(
                (file_bytes){files->list.items[0]->data, files->list.items[0]->bytes}, path,
                "a binary ONNX model");
        raise_again();
    }
    return onnx_parse(files, path);
}

dg_model *onnx_load(const char *path, const dg_load_options *options)
{
    arena *owner = arena_new_child(scratch());
    model_files *files = ARENA_NEW(owner, model_files);
    *files = (model_files){owner, .are_shared = options->share_weights};
    onnx_file *file = parse(files, path);
    const onnx_graph *graph = file->graph;
    if (graph->outputs.count == 0)
        wire_fail(path, "its graph has no outputs");
    onnx_resolve(file);
    if (options->row_scales)
        onnx_scale_rows(file);

    dg_model *model = model_new(owner);
    model->body = run_file;
    model->user = file;
    model->from_file = true;
    dg_model_info *info = &model->info;
    info->input_count = graph->inputs.count;
    info->inputs = describe_ports(file, &graph->inputs);
    info->output_count = graph->outputs.count;
    info->outputs = describe_ports(file, &graph->outputs);
    onnx_port_vec overridable = overridable_ports(file);
    info->overridable_count = overridable.count;
    info->overridable = describe_ports(file, &overridable);
    info->metadata = file->metadata;
    info->node_count = graph->nodes.count;
    const int64_t *opset = map_get_string(&file->opsets, "");
    info->opset = opset ? *opset : 0;
    info->weight_bytes = file->weight_bytes;
    info->external_file_count = file->external_locations.count;
    info->external_files = file->external_locations.items;
    info->unsupported_count = file->unsupported.count;
    info->unsupported = file->unsupported.items;
    model->exported_dims = onnx_exported_ranges(file, info);
    info->file_count = files->list.count;
    info->files = files->list.items;
    arena_undefer(scratch(), owner);
    return model;
}

dg_status dg_model_load_onnx(const char *path, dg_model **out)
{
    CATCH(frame)
        return error_status();
    if (out)
        *out = NULL;
    if (!path || !out)
        raise_error(DG_ERROR_ARGUMENT, "dg_model_load_onnx needs a path and a place for the model");
    *out = onnx_load(path, &(dg_load_options){0});
    return DG_OK;
}
