/* The short reports: errors, models and proofs. */
#include <string.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/map.h"
#include "report/common.h"
#include "report/formats/json.h"
#include "report/views/variant_rows.h"

dg_status dg_report_save(const char *document, const char *path)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(document);
    EXPECT_GIVEN(path);
    const char *slash = strrchr(path, '/');
    if (slash && slash != path)
        file_make_folders(arena_strndup(scratch(), path, (size_t)(slash - path)));
    file_write(path, &(file_bytes){(const unsigned char *)document, strlen(document)}, 1);
    return DG_OK;
}

/* A message may go on in indented lines, as one that points at a column does. Any other line break
 * comes from a name, and is escaped. */
static void add_message(text *out, const char *message)
{
    for (const char *end = NULL; (end = strstr(message, "\n    ")); message = end + 1)
        text_format(out, "%s\n",
                    printable(arena_strndup(scratch(), message, (size_t)(end - message))));
    text_format(out, "%s\n", printable(message));
}

static const char *error_text(const dg_error *error, const char *input)
{
    table rows = {0};
    dg_dim_sizes sizes = error_sizes(error);
    if (input && !strstr(error->message, input))
        TABLE_ROW(&rows, "input", input);
    if (error->where)
        TABLE_ROW(&rows, "where", error->where);
    if (sizes.count)
        TABLE_ROW(&rows, "counterexample", format_sizes(&sizes));
    if (error->fix_count)
        TABLE_ROW(&rows, "fix", format_words(error->fix, error->fix_count));
    text out = {.owner = scratch()};
    text_add(&out, "error: ");
    add_message(&out, error->message);
    table_write_text(&rows, "  ", &out);
    return text_string(&out);
}

dg_status dg_report_error(const dg_error *error, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(error);
    dg_report_options chosen = report_options_read(options);
    if (!is_json_format(chosen.format))
        return deliver(error_text(error, chosen.input), out);
    json_t *document = document_new();
    json_t *described = put_error(document, "error", error);
    if (chosen.input)
        put_string(described, "input", chosen.input);
    return deliver(document_text(document), out);
}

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

static const char *model_text(const dg_model_info *model)
{
    view shown = {.everything = true};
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
    put_strings(document, "dims", dims.items, dims.count);
    put_bool(document, "artifact", model->is_artifact);
    put_integer(document, "nodes", model->node_count);
    put_integer(document, "opset", model->opset);
    put_integer(document, "weight_bytes", model->weight_bytes);
    put_strings(document, "custom_ops", model->custom_ops, model->custom_op_count);
    put_strings(document, "unsupported", model->unsupported, model->unsupported_count);
    return document_text(document);
}

dg_status dg_report_model(const dg_model *model, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(model);
    const dg_model_info *info = dg_model_get_info(model);
    bool is_json = is_json_format(report_options_read(options).format);
    return deliver(is_json ? model_json(info) : model_text(info), out);
}

typedef struct memory_bound {
    int64_t workspace;
    int64_t outputs;
    int64_t weights;
} memory_bound;

static int64_t larger_bound(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : int_max(a, b);
}

static memory_bound worst_memory(const dg_proof *proof)
{
    memory_bound worst = {0};
    for (int i = 0; i < proof->variant_count; i++) {
        worst.workspace = larger_bound(worst.workspace, proof->variants[i]->workspace_bytes);
        worst.outputs = larger_bound(worst.outputs, proof->variants[i]->output_bytes);
        worst.weights = larger_bound(worst.weights, proof->variants[i]->weight_bytes);
    }
    return worst;
}

static const char *verdict(const dg_proof *proof)
{
    const dg_variant_info *first = proof->variants[0];
    if (proof->variant_count > 1)
        return format("proven: %d variants cover every declared size", proof->variant_count);
    if (first->guards.count)
        return "proven where the guards hold; other sizes of undeclared dims compile again";
    if (first->requirements.count)
        return "proven: 1 variant serves every size that meets the requirements";
    return first->declarations.count ? "proven: 1 variant serves every declared size"
                                     : "proven: 1 variant serves every size";
}

static const char *proof_text(const dg_proof *proof)
{
    view shown = {0};
    const dg_guard_list *declared = &proof->variants[0]->declarations;
    for (int i = 0; i < declared->count; i++)
        TABLE_ROW(&shown.rows, i ? NULL : "declared", declared->items[i]->expr);
    for (int i = 0; i < proof->variant_count; i++) {
        const dg_variant_info *variant = proof->variants[i];
        if (proof->variant_count > 1)
            TABLE_ROW(&shown.rows, "variant", format("%d", i));
        view_conditions(&shown, variant);
        view_tensors(&shown, "outputs", variant->outputs, variant->output_count);
    }
    memory_bound worst = worst_memory(proof);
    TABLE_ROW(&shown.rows, "memory",
              format("at worst: workspace %s, outputs %s, weights %s",
                     format_bytes(worst.workspace), format_bytes(worst.outputs),
                     format_bytes(worst.weights)));
    text out = {.owner = scratch()};
    text_format(&out, "%s\n", verdict(proof));
    table_write_text(&shown.rows, "  ", &out);
    return text_string(&out);
}

static bool same_axis(const dg_tensor_info *a, const dg_tensor_info *b, int axis)
{
    if (a->sizes[axis] >= 0 || b->sizes[axis] >= 0)
        return a->sizes[axis] == b->sizes[axis];
    return a->dims[axis] && b->dims[axis] && strcmp(a->dims[axis], b->dims[axis]) == 0;
}

/* What holds of an output in every variant; the rest is left unknown. */
static const dg_tensor_info *common_output(const dg_proof *proof, int index)
{
    const dg_tensor_info *first = proof->variants[0]->outputs[index];
    dg_tensor_info *common = ARENA_COPY(scratch(), dg_tensor_info, first, 1);
    int64_t *sizes = ARENA_COPY(scratch(), int64_t, first->sizes, int_max(first->rank, 0));
    const char **dims = ARENA_COPY(scratch(), const char *, first->dims, int_max(first->rank, 0));
    common->sizes = sizes;
    common->dims = dims;
    for (int i = 1; i < proof->variant_count; i++) {
        const dg_tensor_info *other = proof->variants[i]->outputs[index];
        common->has_dtype &= other->dtype == common->dtype;
        if (other->rank != common->rank)
            common->rank = -1;
        for (int axis = 0; axis < common->rank; axis++)
            if (!same_axis(common, other, axis)) {
                sizes[axis] = -1;
                dims[axis] = NULL;
            }
    }
    return common;
}

static const char *proof_json(const dg_proof *proof)
{
    json_t *document = document_new();
    put_integer(document, "variants", proof->variant_count);
    int output_count = proof->variants[0]->output_count;
    const dg_tensor_info **outputs = ARENA_ARRAY(scratch(), const dg_tensor_info *, output_count);
    for (int i = 0; i < output_count; i++)
        outputs[i] = common_output(proof, i);
    put_tensors(document, "outputs", outputs, output_count);

    json_t *requirements = put_array(document, "requirements");
    for (int i = 0; i < proof->variant_count; i++)
        for (int k = 0; k < proof->variants[i]->requirements.count; k++)
            put_guard(requirements, NULL, proof->variants[i]->requirements.items[k]);
    memory_bound worst = worst_memory(proof);
    json_t *memory = put_object(document, "memory");
    put_optional(memory, "workspace_bytes", worst.workspace);
    put_optional(memory, "output_bytes", worst.outputs);
    put_optional(memory, "weight_bytes", worst.weights);
    json_t *details = put_array(document, "details");
    for (int i = 0; i < proof->variant_count; i++)
        put_variant(details, NULL, proof->variants[i]);
    return document_text(document);
}

dg_status dg_report_proof(const dg_proof *proof, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(proof);
    ENSURE(proof->variant_count > 0);
    bool is_json = is_json_format(report_options_read(options).format);
    return deliver(is_json ? proof_json(proof) : proof_text(proof), out);
}
