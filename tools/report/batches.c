#include "tools/report/batches.h"

#include "tools/formats/escape.h"
#include "tools/formats/readable.h"

static void view_rows(view *into, const dg_rows_info *rows)
{
    if (rows->are_independent)
        TABLE_ROW(&into->rows, "rows",
                  format("independent along %s%s", rows->dim,
                         rows->run_in_groups ? ", and run in groups" : ""));
    else
        TABLE_ROW(&into->rows, "rows",
                  format("not independent along %s: %s %s", rows->dim,
                         rows->where ? rows->where : "a node", rows->why));
}

static void view_padding(view *into, const dg_padding_info *padding)
{
    if (padding->needs_declaring) {
        TABLE_ROW(&into->rows, "padding",
                  format("computed, since outputs have it; to skip it, give %s",
                         format_command_line((const char *[]){"--padding", padding->input}, 2)));
        return;
    }
    TABLE_ROW(&into->rows, "padding",
              format("%s where %s is %d, in a row if", padding->is_skipped ? "skipped" : "harmless",
                     padding->input, padding->padding_value));
    for (int i = 0; i < padding->assumption_count; i++)
        TABLE_ROW(&into->rows, NULL, format("  %s", padding->assumptions[i]));
}

void view_batches(view *into, const dg_proof *proof)
{
    if (proof->rows)
        view_rows(into, proof->rows);
    if (proof->padding)
        view_padding(into, proof->padding);
}

void put_batches(json_t *document, const dg_proof *proof)
{
    if (proof->rows) {
        json_t *rows = put_object(document, "rows");
        put_string(rows, "dim", proof->rows->dim);
        put_bool(rows, "independent", proof->rows->are_independent);
        put_bool(rows, "run_in_groups", proof->rows->run_in_groups);
        put_string(rows, "where", proof->rows->where);
        put_string(rows, "why", proof->rows->why);
    } else {
        put_null(document, "rows");
    }
    if (proof->padding) {
        json_t *padding = put_object(document, "padding");
        put_string(padding, "input", proof->padding->input);
        put_integer(padding, "value", proof->padding->padding_value);
        put_bool(padding, "needs_declaring", proof->padding->needs_declaring);
        put_bool(padding, "skipped", proof->padding->is_skipped);
        put_strings(padding, "assumptions", proof->padding->assumptions,
                    proof->padding->assumption_count);
    } else {
        put_null(document, "padding");
    }
}
