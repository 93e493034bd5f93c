/* Rows of cells, which print as aligned text or as HTML. Every cell is escaped on the way out. */
#ifndef DIMGUARD_TOOLS_FORMATS_TABLE_H
#define DIMGUARD_TOOLS_FORMATS_TABLE_H

#include <stdbool.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/vec.h"
#include "tools/formats/glossary.h"

/* In scratch(). A zeroed table is empty. */
typedef struct table {
    VEC(string_vec) rows;
    bool has_header;
    const char *footnote; /* May be NULL. */
    const char *columns;  /* A letter per column: [l]abels, [r]ight-aligned, [c]ode, [p]rose. */
} table;

/* Starts a row with these cells; NULL is an empty one. */
#define TABLE_ROW(into, ...)                                                                       \
    table_row(into, (const char *[]){__VA_ARGS__},                                                 \
              (int)(sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)))
void table_row(table *into, const char *const *cells, int count);

/* Adds a cell to the latest row. */
void table_cell(table *into, const char *cell);

/* Adds a row that defines each subexpression named since the last call. */
void table_definitions(table *into, glossary *names, int column);

/* Adds a cell that may hold long expressions, and ends the row. Definitions of their subexpressions
 * follow it. */
void table_last_cell(table *into, glossary *names, const char *cell);

/* A row's last cell does not widen its column, unless that is right-aligned. */
void table_write_text(const table *rows, const char *indent, text *out);
void table_write_html(const table *rows, text *out);

#endif
