#include "tools/report/variant_rows.h"

#include <string.h>

#include "base/error.h"
#include "tools/checked_api.h"
#include "tools/formats/readable.h"

/* Limits that keep a real model's report on one screen. */
#define MAX_DROPPED 4
#define MAX_NAMES 3
#define LINE_WIDTH 86

static const char *format_tensor_and_layout(const dg_tensor_info *tensor)
{
    const char *type = format_tensor(tensor);
    return tensor->layout ? format("%s, layout %s", type, tensor->layout) : type;
}

const char *format_names(const view *into, const string_vec *names)
{
    if (into->shows_all || names->count <= MAX_NAMES)
        return join(names->items, names->count, ", ");
    return format("%s, ... %s (%d in all)", names->items[0], names->items[names->count - 1],
                  names->count);
}

void view_sentence(view *into, const char *label, const char *words)
{
    TABLE_ROW(&into->rows, label);
    table_last_cell(&into->rows, &into->names, words);
}

void view_tensors(view *into, const char *label, const dg_tensor_info *const *tensors, int count)
{
    for (int next = 0; next < count; label = NULL) {
        const char *type = format_tensor_and_layout(tensors[next]);
        string_vec names = {0};
        for (; next < count && strcmp(format_tensor_and_layout(tensors[next]), type) == 0; next++)
            VEC_PUSH(scratch(), &names, tensors[next]->name);
        const char *named = format_names(into, &names);
        type = glossary_shorten(&into->names, type);
        if (into->is_page || strlen(named) + strlen(type) + 2 <= LINE_WIDTH) {
            TABLE_ROW(&into->rows, label, format("%s: %s", named, type));
        } else {
            TABLE_ROW(&into->rows, label, format("%s:", named));
            TABLE_ROW(&into->rows, NULL, format("  %s", type));
        }
        table_definitions(&into->rows, &into->names, 1);
    }
}

const char *format_cause(const dg_guard_info *guard)
{
    if (guard->where && guard->why)
        return format("%s: %s", guard->where, guard->why);
    return guard->where ? guard->where : guard->why ? guard->why : "";
}

/* Adds `words` as rows, wrapped at spaces. The first row starts with `lead`, and the others with
 * `indent`. */
static void view_wrapped(view *into, const char *lead, const char *indent, const char *words)
{
    for (; *words; lead = indent) {
        size_t width = LINE_WIDTH - strlen(lead);
        size_t length = strlen(words);
        const char *space = length > width ? memrchr(words, ' ', width + 1) : NULL;
        if (length > width)
            length = space ? (size_t)(space - words) : strcspn(words, " ");
        TABLE_ROW(&into->rows, NULL, format("%s%.*s", lead, (int)length, words));
        words += length + strspn(words + length, " ");
    }
}

static void view_guard(view *into, const char *label, const dg_guard_info *guard)
{
    const char *expression = glossary_shorten(&into->names, guard->expr);
    const char *cause = glossary_shorten(&into->names, format_cause(guard));
    const char *implied =
        guard->implied_by
            ? format("implied by %s", glossary_shorten(&into->names, guard->implied_by))
            : NULL;
    if (into->is_page) {
        TABLE_ROW(&into->rows, label, expression,
                  implied ? format("%s; %s", cause, implied) : cause);
    } else if (strlen(expression) + strlen(cause) + 4 <= LINE_WIDTH) {
        TABLE_ROW(&into->rows, label, format("%s%s%s", expression, *cause ? "  # " : "", cause));
    } else {
        TABLE_ROW(&into->rows, label, expression);
        view_wrapped(into, "  # ", "  # ", cause);
    }
    if (implied && !into->is_page)
        view_wrapped(into, "  ", "  ", implied);
    table_definitions(&into->rows, &into->names, 1);
}

void view_guards(view *into, const char *label, const dg_guard_list *guards)
{
    for (int i = 0; i < guards->count; i++)
        view_guard(into, i ? NULL : label, guards->items[i]);
}

void view_conditions(view *into, const dg_variant_info *variant)
{
    if (variant->guards.count == 0)
        TABLE_ROW(&into->rows, "guards", "none");
    view_guards(into, "guards", &variant->guards);
    view_guards(into, "requires", &variant->requirements);
    view_guards(into, "asserts", &variant->assertions);
    view_guards(into, "constant", &variant->specialized);
}

const char *format_conditions(const dg_guard_list *guards)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < guards->count; i++)
        text_format(&out, "%s%s", i ? ", " : "", guards->items[i]->expr);
    return text_string(&out);
}

static const char *format_inputs(const dg_variant_info *variant)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < variant->input_count; i++)
        text_add(&out, format_tensor_and_layout(variant->inputs[i]));
    return text_string(&out);
}

static void view_dropped(view *into, dg_guard_list dropped)
{
    int hidden = into->shows_all || dropped.count <= MAX_DROPPED ? 0 : dropped.count - MAX_DROPPED;
    dropped.count -= hidden;
    view_guards(into, "dropped", &dropped);
    if (hidden)
        TABLE_ROW(&into->rows, NULL, format("and %d more, which --all shows", hidden));
}

static void view_compile(view *into, const dg_variant_info *variant)
{
    const dg_stage_seconds *spent = &variant->seconds;
    TABLE_ROW(&into->rows, "compiled",
              format("%d kernel%s for %d launch%s in %s", variant->kernel_count,
                     plural(variant->kernel_count), variant->launch_count,
                     variant->launch_count == 1 ? "" : "es", format_seconds(spent->total)));
    if (into->shows_all)
        TABLE_ROW(&into->rows, NULL,
                  format("trace %s, prove %s, schedule %s, LLVM %s, pack %s",
                         format_seconds(spent->trace), format_seconds(spent->prove),
                         format_seconds(spent->schedule), format_seconds(spent->llvm),
                         format_seconds(spent->pack)));
}

const dg_variant_info *variant_with_settled(dg_function *function, int id)
{
    dg_variant_info *variant =
        ARENA_COPY(scratch(), dg_variant_info, function_variant(function, id), 1);
    if (variant->declarations.count == 0)
        return variant;
    const dg_guard_list *settled = NULL;
    expect_ok(dg_function_settled(function, id, &settled));
    VEC(const dg_guard_info *) dropped = {0};
    for (int i = 0; i < variant->dropped.count; i++)
        VEC_PUSH(scratch(), &dropped, variant->dropped.items[i]);
    for (int i = 0; i < settled->count; i++)
        VEC_PUSH(scratch(), &dropped, settled->items[i]);
    variant->dropped = (dg_guard_list){dropped.count, dropped.items};
    return variant;
}

void view_variant(view *into, dg_function *function, int id)
{
    const dg_variant_info *variant = variant_with_settled(function, id);
    const dg_variant_info *previous = id ? function_variant(function, id - 1) : NULL;
    if (variant->reason)
        view_sentence(into, "because", variant->reason);
    const char *same = previous ? format("as in variant %d", previous->id) : NULL;
    if (same && strcmp(format_inputs(variant), format_inputs(previous)) == 0)
        TABLE_ROW(&into->rows, "inputs", same);
    else
        view_tensors(into, "inputs", variant->inputs, variant->input_count);

    const dg_guard_list *declared = &variant->declarations;
    if (same && (declared->count > 1 || strlen(format_conditions(declared)) > LINE_WIDTH) &&
        strcmp(format_conditions(declared), format_conditions(&previous->declarations)) == 0)
        TABLE_ROW(&into->rows, "declared", same);
    else
        for (int i = 0; i < declared->count; i++)
            view_sentence(into, i ? NULL : "declared", declared->items[i]->expr);
    view_conditions(into, variant);
    view_dropped(into, variant->dropped);
    view_compile(into, variant);
}

const char *format_coverage(int variant_count, const dg_coverage *coverage)
{
    const char *counted = format("%d variant%s", variant_count, plural(variant_count));
    if (coverage->covered)
        return format("%s, proven to cover every size that the declarations allow.", counted);
    if (coverage->missed.count == 0)
        return format("%s, not proven to cover every size that the declarations allow.", counted);
    return format("%s. Not covered: no variant accepts %s.", counted,
                  format_sizes(&coverage->missed));
}
