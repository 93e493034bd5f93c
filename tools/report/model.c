/* The report on a model's inputs, outputs and required ops. */
#include "base/error.h"
#include "base/map.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/io/unicode.h"
#include "tools/report/document.h"
#include "tools/report/variant_rows.h"

#define MAX_SHOWN_CHARACTERS 72

static string_vec input_dims(const dg_model_info *model)
{
    string_vec dims = {0};
    map seen = {0};
    for (int i = 0; i < model->input_count; i++)
        for (int axis = 0; axis < model->inputs[i]->rank; axis++) {
            const char *dim = model->inputs[i]->dims[axis];
            if (dim && !map_get_string(&seen, dim)) {
                *map_at_string(scratch(), &seen, dim) = (void *)dim;
                VEC_PUSH(scratch(), &dims, dim);
            }
        }
    return dims;
}

/* Truncates a value for the text report, since metadata can hold a whole vocabulary. The JSON
 * report has it in full. */
static const char *shortened(const char *string)
{
    const char *end = string;
    for (int i = 0; *end && i < MAX_SHOWN_CHARACTERS; i++)
        (void)utf8_take(&end);
    return *end ? format("%.*s...", (int)(end - string), string) : string;
}

static void add_text_row(table *rows, const char *label, const char *value)
{
    if (*value)
        TABLE_ROW(rows, label, shortened(value));
}

static void add_metadata_rows(table *rows, const dg_model_metadata *metadata)
{
    add_text_row(rows, "name", metadata->graph_name);
    const char *space = *metadata->producer && *metadata->producer_version ? " " : "";
    add_text_row(rows, "producer",
                 format("%s%s%s", metadata->producer, space, metadata->producer_version));
    add_text_row(rows, "domain", metadata->domain);
    if (metadata->has_version)
        TABLE_ROW(rows, "version", format("%lld", (long long)metadata->version));
    add_text_row(rows, "description", metadata->description);
    add_text_row(rows, *metadata->description ? NULL : "description", metadata->graph_description);
    for (int i = 0; i < metadata->custom_count; i++)
        add_text_row(rows, i ? NULL : "metadata",
                     format("%s: %s", metadata->custom_keys[i], metadata->custom_values[i]));
}

static void put_metadata(json_t *parent, const char *key, const dg_model_metadata *metadata)
{
    if (!metadata) {
        put_null(parent, key);
        return;
    }
    json_t *object = put_object(parent, key);
    put_string(object, "producer", metadata->producer);
    put_string(object, "producer_version", metadata->producer_version);
    put_string(object, "domain", metadata->domain);
    if (metadata->has_version)
        put_integer(object, "version", metadata->version);
    else
        put_null(object, "version");
    put_string(object, "description", metadata->description);
    put_string(object, "graph_name", metadata->graph_name);
    put_string(object, "graph_description", metadata->graph_description);
    put_string_map(object, "custom", metadata->custom_keys, metadata->custom_values,
                   metadata->custom_count);
}

static const char *model_text(const dg_model_info *model)
{
    view shown = {.shows_all = true};
    if (model->is_artifact)
        TABLE_ROW(&shown.rows, "artifact", "compiled already; `guards` shows its variants");
    for (int i = 0; i < model->input_count; i++)
        view_tensors(&shown, i ? NULL : "inputs", model->inputs + i, 1);
    for (int i = 0; i < model->output_count; i++)
        view_tensors(&shown, i ? NULL : "outputs", model->outputs + i, 1);
    string_vec dims = input_dims(model);
    TABLE_ROW(&shown.rows, "dims", dims.count ? join(dims.items, dims.count, ", ") : "none");
    if (model->opset)
        TABLE_ROW(&shown.rows, "graph",
                  format("%d node%s, opset %lld, %s of weights", model->node_count,
                         plural(model->node_count), (long long)model->opset,
                         format_bytes(model->weight_bytes)));
    if (model->metadata)
        add_metadata_rows(&shown.rows, model->metadata);
    for (int i = 0; i < model->custom_op_count; i++)
        TABLE_ROW(&shown.rows, "custom op", model->custom_ops[i]);
    TABLE_ROW(&shown.rows, "unsupported",
              model->unsupported_count ? join(model->unsupported, model->unsupported_count, ", ")
                                       : "none");
    text out = {.owner = scratch()};
    table_write_text(&shown.rows, "", &out);
    return text_string(&out);
}

static const char *model_json(const dg_model_info *model)
{
    json_t *document = document_new();
    put_tensors(document, "inputs", model->inputs, model->input_count);
    put_tensors(document, "outputs", model->outputs, model->output_count);
    string_vec dims = input_dims(model);
    put_strings(document, "dim_names", dims.items, dims.count);
    put_bool(document, "is_artifact", model->is_artifact);
    bool has_graph = model->opset > 0; /* A C model has no graph until it is traced. */
    put_optional(document, "nodes", has_graph ? model->node_count : -1);
    put_optional(document, "opset", has_graph ? model->opset : -1);
    put_optional(document, "weight_bytes", has_graph ? model->weight_bytes : -1);
    put_metadata(document, "metadata", model->metadata);
    put_strings(document, "custom_ops", model->custom_ops, model->custom_op_count);
    put_strings(document, "unsupported", model->unsupported, model->unsupported_count);
    return document_text(document);
}

dg_status dg_report_model(const dg_model *model, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(model);
    const dg_model_info *info = dg_model_get_info(model);
    bool is_json = is_json_format(report_options_read(options).format);
    return return_document(is_json ? model_json(info) : model_text(info), out);
}
