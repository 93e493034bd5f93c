/* The report on a function's variants and guards. */
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "jit/function/lock.h"
#include "tools/checked_api.h"
#include "tools/formats/escape.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"
#include "tools/report/document.h"
#include "tools/report/html/page.h"
#include "tools/report/variant_rows.h"

static const char *listing_of(dg_function *function, dg_listing listing)
{
    const char *lines = NULL;
    expect_ok(dg_function_listing(function, listing, &lines));
    return lines;
}

/* A question is a set of sizes to explain, as from --at. This requires a size for every dim that
 * can vary, since an answer about only some dims would be mistaken for one about a whole call. */
static void expect_complete(dg_function *function, const dg_dim_sizes *question)
{
    sizes_expect_valid(question);
    const dg_dim_sizes *dims = function_dims(function);
    for (int i = 0; i < question->count; i++) {
        const char *dim = question->dims[i];
        if (sizes_find(dims, dim) < 0)
            raise_error(DG_ERROR_ARGUMENT, "there is no dim %s; there are %s", dim,
                        dims->count ? join(dims->dims, dims->count, ", ") : "none");
    }
    for (int i = 0; i < dims->count; i++) {
        const dg_dim_bounds *bounds = function_bounds(function, dims->dims[i]);
        if (sizes_find(question, dims->dims[i]) < 0 && bounds->min != bounds->max)
            raise_error(DG_ERROR_ARGUMENT, "the sizes %s lack %s", format_sizes(question),
                        dims->dims[i]);
    }
}

static const dg_explanation *answer(dg_function *function, const dg_dim_sizes *question)
{
    expect_complete(function, question);
    const dg_explanation *explanation = NULL;
    expect_ok(dg_function_explain(function, question, &explanation));
    return explanation;
}

static const char *format_verdict(dg_function *function, const dg_dim_sizes *question,
                                  const dg_explanation *explanation)
{
    const char *sizes = format_sizes(question);
    if (explanation->variant < 0)
        return format("at %s: no variant accepts these sizes, %s", sizes,
                      function_admits(function, question) ? "so a call would compile"
                                                          : "which are outside the declarations");
    if (explanation->unmet)
        return format("at %s: a call would fail, since variant %d requires %s (%s)", sizes,
                      explanation->variant, explanation->unmet->expr,
                      format_cause(explanation->unmet));
    return format("at %s: variant %d serves these sizes", sizes, explanation->variant);
}

/* Returns the verdict, and adds a row for each variant that does not accept the sizes. */
static const char *view_answer(view *into, dg_function *function, const dg_dim_sizes *question)
{
    const dg_explanation *explanation = answer(function, question);
    const char *verdict =
        glossary_shorten(&into->names, format_verdict(function, question, explanation));
    table_definitions(&into->rows, &into->names, 1);
    for (int id = 0; id < explanation->variant_count; id++)
        if (explanation->failed[id])
            view_guards(into, format("variant %d fails", id),
                        &(dg_guard_list){1, &explanation->failed[id]});
    return verdict;
}

/* The file's size in bytes, or -1 unless it is a regular file. */
static int64_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

static const char *guards_text(dg_function *function, const dg_report_options *options)
{
    text out = {.owner = scratch()};
    int count = function_stats(function).variants;
    text_format(&out, "%s\n", printable(format_coverage(count, function_coverage(function))));
    for (int id = 0; id < count; id++) {
        view shown = {.shows_all = options->show_all, .names.is_unabridged = options->show_all};
        view_variant(&shown, function, id);
        text_format(&out, "\nvariant %d\n", id);
        table_write_text(&shown.rows, "  ", &out);
    }
    for (int i = 0; i < options->question_count; i++) {
        view shown = {0};
        text_format(&out, "\n%s\n",
                    printable(view_answer(&shown, function, &options->questions[i])));
        table_write_text(&shown.rows, "  ", &out);
    }
    if (options->artifact) {
        int64_t bytes = file_size(options->artifact);
        text_format(&out, "\nwrote %s%s\n", printable(options->artifact),
                    bytes < 0 ? "" : format(", %s", format_bytes(bytes)));
    }
    return text_string(&out);
}

/* Keeps the listing's newlines and tabs, but escapes other control characters, so that a name in it
 * cannot control the terminal. */
static const char *listing_text(const char *lines)
{
    text out = {.owner = scratch()};
    while (*lines) {
        size_t length = strcspn(lines, "\n\t");
        text_add(&out, printable(arena_strndup(scratch(), lines, length)));
        lines += length;
        if (*lines)
            text_add_bytes(&out, lines++, 1);
    }
    return text_string(&out);
}

static void put_answer(json_t *list, dg_function *function, const dg_dim_sizes *question)
{
    const dg_explanation *explanation = answer(function, question);
    json_t *object = put_object(list, NULL);
    put_sizes(object, "dims", question);
    put_optional(object, "variant", explanation->variant);
    put_guard(object, "unmet", explanation->unmet);
    put_guards(object, "failed", &(dg_guard_list){explanation->variant_count, explanation->failed});
}

static void put_compiled_variant(json_t *list, const dg_variant_info *variant)
{
    json_t *object = put_variant(list, NULL, variant);
    put_string(object, "reason", variant->reason);
    put_integer(object, "kernels", variant->kernel_count);
    put_integer(object, "launches", variant->launch_count);
    put_real(object, "compile_seconds", variant->seconds.total);
    json_t *stages = put_object(object, "stage_seconds");
    put_real(stages, "trace", variant->seconds.trace);
    put_real(stages, "prove", variant->seconds.prove);
    put_real(stages, "schedule", variant->seconds.schedule);
    put_real(stages, "llvm", variant->seconds.llvm);
    put_real(stages, "pack", variant->seconds.pack);
}

static const char *guards_json(dg_function *function, const dg_report_options *options)
{
    json_t *document = document_new();
    const dg_coverage *coverage = function_coverage(function);
    put_bool(document, "covered", coverage->covered);
    put_point(document, "missed", &coverage->missed);
    json_t *variants = put_array(document, "variants");
    for (int id = 0; id < function_stats(function).variants; id++)
        put_compiled_variant(variants, variant_with_settled(function, id));
    json_t *answers = options->question_count > 0 ? put_array(document, "at") : NULL;
    for (int i = 0; i < options->question_count; i++)
        put_answer(answers, function, &options->questions[i]);
    dg_stats stats = function_stats(function);
    put_integer(document, "compiles", stats.compiles);
    put_real(document, "compile_seconds", stats.compile_seconds);
    if (options->artifact) {
        put_string(document, "artifact", options->artifact);
        put_optional(document, "artifact_bytes", file_size(options->artifact));
    }
    if (options->listing)
        put_string(document, "listing", listing_of(function, options->listing));
    return document_text(document);
}

static const char *guards_page(dg_function *function, const dg_report_options *options)
{
    text page = page_begin(options->title, "What each variant accepts, and why");
    page_size_map(&page, function, options->stream);
    page_guards(&page, function);
    for (int i = 0; i < options->question_count; i++) {
        view shown = {.rows.columns = "lcp", .is_page = true};
        text_format(&page, "<div class=card><h3>%s</h3>\n",
                    html_escape(view_answer(&shown, function, &options->questions[i])));
        table_write_html(&shown.rows, &page);
        text_add(&page, "</div>\n");
    }
    return page_end(&page);
}

dg_status dg_report_guards(dg_function *function, const dg_report_options *options,
                           const char **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function); /* Keeps the set of variants fixed during the report. */
    dg_report_options chosen = report_options_read(options);
    if (chosen.question_count > 0)
        EXPECT_NOT_NULL(chosen.questions);
    if (chosen.format == DG_FORMAT_HTML)
        return return_document(guards_page(function, &chosen), out);
    if (is_json_format(chosen.format))
        return return_document(guards_json(function, &chosen), out);
    if (chosen.listing)
        return return_document(listing_text(listing_of(function, chosen.listing)), out);
    return return_document(guards_text(function, &chosen), out);
}
