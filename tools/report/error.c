/* The report on an error. */
#include <string.h>

#include "base/error.h"
#include "jit/inspect/sizes.h"
#include "tools/formats/escape.h"
#include "tools/formats/glossary.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/formats/table.h"
#include "tools/report/document.h"

/* A message may continue on indented lines, for instance to point at a column. Any other line break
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
    glossary names = {0};
    /* A message about a declaration is not shortened, since it quotes the declaration as typed and
     * may point at a column of it. */
    const char *message = error->kind == DG_ERROR_DECLARATION
                              ? error->message
                              : glossary_shorten(&names, error->message);
    string_vec parts = glossary_definitions(&names);
    for (int i = 0; i < parts.count; i++)
        TABLE_ROW(&rows, i ? NULL : "with", parts.items[i]);
    dg_dim_sizes sizes = counterexample_of(error);
    if (input && !strstr(error->message, input))
        TABLE_ROW(&rows, "input", input);
    if (error->where)
        TABLE_ROW(&rows, "where", error->where);
    if (sizes.count)
        TABLE_ROW(&rows, "counterexample", format_sizes(&sizes));
    if (error->fix_count)
        TABLE_ROW(&rows, "fix", format_command_line(error->fix, error->fix_count));
    if (error->fix_leaves_out)
        TABLE_ROW(&rows, NULL,
                  error->exact_fix_count
                      ? "# this leaves out some sizes that work; --json has an exact_fix"
                      : "# this leaves out some sizes that work");
    text out = {.owner = scratch()};
    text_add(&out, "error: ");
    add_message(&out, message);
    table_write_text(&rows, "  ", &out);
    return text_string(&out);
}

dg_status dg_report_error(const dg_error *error, const dg_report_options *options, const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(error);
    EXPECT_NOT_NULL(error->message);
    dg_report_options chosen = report_options_read(options);
    if (!is_json_format(chosen.format))
        return return_document(error_text(error, chosen.input), out);
    json_t *document = document_new();
    put_error(document, "error", error, chosen.input);
    return return_document(document_text(document), out);
}
