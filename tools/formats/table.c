#include "tools/formats/table.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "tools/formats/escape.h"
#include "tools/formats/readable.h"

#define GAP 2

void table_row(table *into, const char *const *cells, int count)
{
    VEC_PUSH(scratch(), &into->rows, {0});
    for (int i = 0; i < count; i++)
        table_cell(into, cells[i]);
}

void table_cell(table *into, const char *cell)
{
    VEC_PUSH(scratch(), &into->rows.items[into->rows.count - 1], printable(cell ? cell : ""));
}

void table_definitions(table *into, glossary *names, int column)
{
    string_vec parts = glossary_definitions(names);
    for (int i = 0; i < parts.count; i++) {
        table_row(into, ARENA_ARRAY(scratch(), const char *, column), column);
        table_cell(into, format("  %s %s", i ? "    " : "with", parts.items[i]));
    }
}

void table_last_cell(table *into, glossary *names, const char *cell)
{
    table_cell(into, glossary_shorten(names, cell));
    table_definitions(into, names, into->rows.items[into->rows.count - 1].count - 1);
}

/* The last letter of `columns` also applies to any further columns. */
static char column_kind(const table *rows, int column)
{
    if (!rows->columns)
        return 'p';
    return rows->columns[int_min(column, (int64_t)strlen(rows->columns) - 1)];
}

static int width_of(const char *cell)
{
    int width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

static int filled_cells(const string_vec *row)
{
    int count = row->count;
    while (count && !*row->items[count - 1])
        count--;
    return count;
}

static int_vec column_widths(const table *rows)
{
    int_vec widths = {0};
    for (int i = 0; i < rows->rows.count; i++) {
        const string_vec *row = &rows->rows.items[i];
        for (int column = 0, count = filled_cells(row); column < count; column++) {
            if (column == widths.count)
                VEC_PUSH(scratch(), &widths, 0);
            if (column + 1 < count || column_kind(rows, column) == 'r')
                widths.items[column] = int_max(widths.items[column], width_of(row->items[column]));
        }
    }
    return widths;
}

void table_write_text(const table *rows, const char *indent, text *out)
{
    int_vec widths = column_widths(rows);
    for (int i = 0; i < rows->rows.count; i++) {
        const string_vec *row = &rows->rows.items[i];
        int pending = 0;
        for (int column = 0, count = filled_cells(row); column < count; column++) {
            int slack = widths.items[column] - width_of(row->items[column]);
            bool to_right = column_kind(rows, column) == 'r';
            text_format(out, "%s%*s%s", column ? "" : indent, pending + (to_right ? slack : 0), "",
                        row->items[column]);
            pending = (widths.items[column] ? GAP : 0) + (to_right ? 0 : slack);
        }
        text_add(out, "\n");
    }
    if (rows->footnote)
        text_format(out, "%s%s\n", indent, printable(rows->footnote));
}

void table_write_html(const table *rows, text *out)
{
    int columns = column_widths(rows).count;
    text_add(out, "<div class=scroll><table>\n");
    for (int i = 0; i < rows->rows.count; i++) {
        const string_vec *row = &rows->rows.items[i];
        const char *tag = rows->has_header && i == 0 ? "th" : "td";
        text_add(out, "<tr>");
        for (int column = 0, count = int_max(filled_cells(row), 1); column < count; column++) {
            char kind = column_kind(rows, column);
            bool spans = column + 1 == count && count < columns && kind != 'r';
            text_format(out, "<%s class=%c%s>%s</%s>", tag, kind,
                        spans ? format(" colspan=%d", columns - column) : "",
                        html_escape(row->items[column]), tag);
        }
        text_add(out, "</tr>\n");
    }
    text_add(out, "</table></div>\n");
    if (rows->footnote)
        text_format(out, "<p>%s</p>\n", html_escape(rows->footnote));
}
