/* Reads a shapes file of delimited text: finds its header, and tells calls from other rows. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "tools/io/shapes_file/reader.h"

#define DELIMITERS ",;\t| "
#define MAX_TITLE_ROWS 1000

static shapes_file_header match_cells(const shapes_file_reader *reader, const csv_row *row)
{
    string_vec names = {0};
    for (int i = 0; i < row->cells.count; i++)
        VEC_PUSH(scratch(), &names, csv_unescape_formula(row->cells.items[i]));
    return shapes_file_match_names(reader, &names);
}

/* Tries each delimiter, and takes the row that names the most dims as the header. Leaves `rows`
 * just after that row, with that delimiter. */
static csv_row find_header(const shapes_file_reader *reader, csv_reader *rows)
{
    const char *start = rows->next;
    csv_row best = {.line = 1};
    int best_score = -1;
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        csv_reader candidate = csv_open(scratch(), start, *delimiter);
        csv_row row;
        while (candidate.line < MAX_TITLE_ROWS && csv_take_row(&candidate, &row)) {
            if (row.cells.count == 0 || row.has_bad_quote)
                continue;
            int matched_count = match_cells(reader, &row).matched_count;
            /* With space as the delimiter, a title such as "sizes by batch and length" also matches
             * the dims. So a row with other words loses a tie. */
            bool is_prose =
                *delimiter == ' ' && row.cells.count > matched_count + (*row.cells.items[0] == '#');
            int score = 2 * matched_count - is_prose;
            if (score > best_score) {
                best_score = score;
                best = row;
                *rows = candidate;
            }
        }
    }
    return best;
}

/* Whether the row is a comment, or a line of dashes under a header. */
static bool is_decoration(const csv_row *row, const shapes_file_header *matched)
{
    bool only_dashes = true;
    for (int i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i];
        only_dashes &= !*cell || (strlen(cell) >= 3 && !cell[strspn(cell, "-=:+")]);
    }
    if (only_dashes)
        return true;
    /* A row that starts with '#' is data, such as the id "#12", if no space follows and it has as
     * many cells as the header. */
    const char *first = row->cells.items[0];
    return shapes_file_starts_comment(first) &&
           (first[0] != '#' || first[1] == ' ' || row->width < matched->width);
}

static shapes_file_header take_header(const shapes_file_reader *reader, csv_row *names,
                                      char delimiter)
{
    /* numpy.savetxt puts "# " before its header. */
    if (delimiter == ' ' && names->cells.count > 1 && strcmp(names->cells.items[0], "#") == 0) {
        names->cells.items++;
        names->cells.count--;
        names->width--;
    }
    shapes_file_header matched = match_cells(reader, names);
    shapes_file_expect_complete(reader, &matched, names);
    matched.width = names->width;
    return matched;
}

/* Concatenated logs repeat their header, perhaps with the columns in another order. */
static bool is_header(const shapes_file_reader *reader, const csv_row *row,
                      const shapes_file_header *current)
{
    for (int dim = 0; dim < reader->wanted->count; dim++) {
        int column = current->columns[dim];
        if (column != NO_COLUMN && column < row->cells.count &&
            isdigit((unsigned char)*row->cells.items[column]))
            return false;
    }
    shapes_file_header matched = match_cells(reader, row);
    return matched.matched_count > 0 && !matched.missing;
}

static void expect_call(const shapes_file_reader *reader, const shapes_file_header *current,
                        const csv_row *row)
{
    if (row->cells.count > current->width)
        shapes_file_refuse_row(reader, row->line, "it has %d cells and the header has %d",
                               row->cells.count, current->width);
    static const char *const sums[] = {"total", "totals", "subtotal", "grandtotal"};
    const char *label = shapes_file_normalize_name(row->cells.items[0]);
    for (int i = 0; i < COUNT_OF(sums); i++)
        if (strcmp(label, sums[i]) == 0)
            shapes_file_refuse_row(reader, row->line,
                                   "'%s' looks like a sum and not a call; remove the row",
                                   row->cells.items[0]);
}

void shapes_file_read_csv(shapes_file_reader *reader, const char *contents)
{
    csv_reader rows = csv_open(scratch(), contents, ',');
    csv_row row = find_header(reader, &rows);
    shapes_file_header current = take_header(reader, &row, rows.delimiter);
    while (csv_take_row(&rows, &row)) {
        if (row.has_bad_quote)
            shapes_file_refuse_row(reader, row.line,
                                   "a quote opens and does not close at the end of its cell");
        if (is_header(reader, &row, &current)) {
            current = take_header(reader, &row, rows.delimiter);
        } else if (!is_decoration(&row, &current)) {
            expect_call(reader, &current, &row);
            shapes_file_add_call(reader, &current, &row);
        }
    }
}
