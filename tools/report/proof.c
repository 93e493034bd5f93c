/* The report on a proof. */
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/map.h"
#include "tools/formats/escape.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/report/batches.h"
#include "tools/report/document.h"
#include "tools/report/states.h"
#include "tools/report/variant_rows.h"

/* A side is the then or else arm of a branch, which may have requirements of its own. */
#define MAX_SIDES_IN_HEADLINE 2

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
        return format("proven: %d variants cover every declared size%s", proof->variant_count,
                      proof->limits.count ? " that meets the requirements" : "");
    if (first->guards.count)
        return "proven where the guards hold; other sizes of undeclared dims compile again";
    if (first->requirements.count || proof->limits.count)
        return "proven: 1 variant serves every size that meets the requirements";
    return first->declarations.count ? "proven: 1 variant serves every declared size"
                                     : "proven: 1 variant serves every size";
}

static void add_headline(text *out, view *shown, const dg_proof *proof)
{
    if (proof->suggestion_adds)
        text_format(out, "%s: %s\n",
                    proof->suggestion_is_complete ? "sizes that work"
                                                  : "sizes that work, with some others left out",
                    format_command_line(proof->suggestion, proof->suggestion_count));
    text headline = {.owner = scratch()};
    text_add(&headline, verdict(proof));
    if (proof->undecided.count)
        text_format(&headline, ", but for %d unproven check%s", proof->undecided.count,
                    plural(proof->undecided.count));
    for (int i = 0; i < proof->sides.count && i < MAX_SIDES_IN_HEADLINE; i++) {
        const dg_guard_info *side = proof->sides.items[i];
        text_format(&headline, "; the %s side of %s needs %s", side->why,
                    side->where ? side->where : "a branch",
                    glossary_shorten(&shown->names, side->expr));
    }
    text_format(out, "%s\n", printable(text_string(&headline)));
    table_definitions(&shown->rows, &shown->names, 1);
}

static void view_findings(view *into, const dg_proof *proof)
{
    view_guards(into, "limits", &proof->limits);
    for (int i = MAX_SIDES_IN_HEADLINE; i < proof->sides.count; i++) {
        const dg_guard_info *side = proof->sides.items[i];
        view_sentence(into, i == MAX_SIDES_IN_HEADLINE ? "sides" : NULL,
                      format("the %s side of %s needs %s", side->why,
                             side->where ? side->where : "a branch", side->expr));
    }
    view_guards(into, "unproven", &proof->undecided);
    for (int i = 0; i < proof->rule_count; i++) {
        const dg_data_rule *data_rule = proof->rules[i];
        view_sentence(
            into, i ? NULL : "supply",
            format("%s: %s", data_rule->input ? data_rule->input : "a custom op", data_rule->rule));
    }
}

/* Omits the assertions, which the report's rules already state in words, and the requirements that
 * others imply. */
static dg_variant_info in_brief(const dg_variant_info *variant)
{
    dg_variant_info brief = *variant;
    VEC(const dg_guard_info *) kept = {0};
    for (int i = 0; i < variant->requirements.count; i++) {
        if (!variant->requirements.items[i]->implied_by)
            VEC_PUSH(scratch(), &kept, variant->requirements.items[i]);
    }
    brief.requirements = (dg_guard_list){kept.count, kept.items};
    brief.assertions.count = 0;
    return brief;
}

static const char *proof_text(const dg_proof *proof)
{
    view shown = {0};
    text out = {.owner = scratch()};
    add_headline(&out, &shown, proof);
    const dg_guard_list *declared = &proof->variants[0]->declarations;
    for (int i = 0; i < declared->count; i++)
        view_sentence(&shown, i ? NULL : "declared", declared->items[i]->expr);
    for (int i = 0; i < proof->variant_count; i++) {
        const dg_variant_info *variant = proof->variants[i];
        if (proof->variant_count > 1)
            TABLE_ROW(&shown.rows, "variant", format("%d", i));
        dg_variant_info brief = in_brief(variant);
        view_conditions(&shown, &brief);
        view_tensors(&shown, "outputs", variant->outputs, variant->output_count);
    }
    view_findings(&shown, proof);
    view_batches(&shown, proof);
    view_states(&shown, proof);
    memory_bound worst = worst_memory(proof);
    TABLE_ROW(&shown.rows, "memory",
              format("at worst: workspace %s, outputs %s, weights %s",
                     format_bytes(worst.workspace), format_bytes(worst.outputs),
                     format_bytes(worst.weights)));
    table_write_text(&shown.rows, "  ", &out);
    return text_string(&out);
}

static bool same_axis(const dg_tensor_info *a, const dg_tensor_info *b, int axis)
{
    if (a->sizes[axis] >= 0 || b->sizes[axis] >= 0)
        return a->sizes[axis] == b->sizes[axis];
    return a->dims[axis] && b->dims[axis] && strcmp(a->dims[axis], b->dims[axis]) == 0;
}

/* Describes an output by what all the variants agree on, and leaves the rest unknown. */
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

/* A requirement that several variants share is listed once. */
static void put_requirements(json_t *list, const dg_proof *proof)
{
    map listed = {0};
    for (int i = 0; i < proof->variant_count; i++) {
        const dg_guard_list *required = &proof->variants[i]->requirements;
        for (int k = 0; k < required->count; k++) {
            void **seen = map_at_string(
                scratch(), &listed,
                format("%s # %s", required->items[k]->expr, format_cause(required->items[k])));
            if (!*seen)
                put_guard(list, NULL, required->items[k]);
            *seen = list;
        }
    }
}

static void put_findings(json_t *document, const dg_proof *proof)
{
    if (proof->suggestion) {
        put_strings(document, "suggestion", proof->suggestion, proof->suggestion_count);
        put_bool(document, "suggestion_is_complete", proof->suggestion_is_complete);
    } else {
        put_null(document, "suggestion");
        put_null(document, "suggestion_is_complete");
    }
    put_guards(document, "limits", &proof->limits);
    put_guards(document, "sides", &proof->sides);
    put_guards(document, "unproven", &proof->undecided);
    json_t *rules = put_array(document, "supply");
    for (int i = 0; i < proof->rule_count; i++) {
        json_t *rule = put_object(rules, NULL);
        put_string(rule, "input", proof->rules[i]->input);
        put_string(rule, "rule", proof->rules[i]->rule);
        put_string(rule, "where", proof->rules[i]->where);
    }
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

    put_requirements(put_array(document, "requirements"), proof);
    put_findings(document, proof);
    put_batches(document, proof);
    put_states(document, proof);
    memory_bound worst = worst_memory(proof);
    put_memory(document, "memory", &worst);
    json_t *details = put_array(document, "details");
    for (int i = 0; i < proof->variant_count; i++)
        put_variant(details, NULL, proof->variants[i]);
    return document_text(document);
}

dg_status dg_report_proof(const dg_proof *proof, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(proof);
    ENSURE(proof->variant_count > 0);
    bool is_json = is_json_format(report_options_read(options).format);
    return return_document(is_json ? proof_json(proof) : proof_text(proof), out);
}
