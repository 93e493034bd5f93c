#include "tools/io/csv.h"

#include <limits.h>
#include <string.h>

#include <csv.h>

#include "base/error.h"

typedef struct row_builder {
    const csv_reader *reader;
    csv_row *row;
    bool is_complete;
} row_builder;

static void release_parser(void *parser)
{
    csv_free(parser);
}

csv_reader csv_open(arena *owner, const char *contents, char delimiter)
{
    struct csv_parser *parser = ARENA_NEW(owner, struct csv_parser);
    csv_init(parser, 0);
    csv_set_delim(parser, (unsigned char)delimiter);
    arena_defer(owner, release_parser, parser);
    return (csv_reader){.owner = owner, .parser = parser, .next = contents, .delimiter = delimiter};
}

/* `bytes` is NULL for an empty cell without quotes. */
static void add_cell(void *bytes, size_t length, void *user)
{
    const row_builder *builder = user;
    if (!bytes && builder->reader->delimiter == ' ')
        return;
    arena *owner = builder->reader->owner;
    char *cell = arena_strndup(owner, bytes ? bytes : "", length);
    while (length && strchr(" \t", cell[length - 1])) /* libcsv trims only outside quotes. */
        cell[--length] = '\0';
    VEC_PUSH(owner, &builder->row->cells, cell + strspn(cell, " \t"));
}

static void end_row(int terminator, void *user)
{
    (void)terminator;
    ((row_builder *)user)->is_complete = true;
}

static void skip_line(csv_reader *reader)
{
    reader->next += strcspn(reader->next, "\n");
    reader->next += *reader->next == '\n';
    reader->line++;
}

/* Parses a row of at most `max_lines` lines. If it is valid and ends there, advances the reader. */
static bool parse_row(csv_reader *reader, csv_row *row, unsigned char strictness, int max_lines)
{
    struct csv_parser *parser = reader->parser;
    csv_set_opts(parser, strictness | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    *row = (csv_row){.line = reader->line + 1};
    row_builder builder = {reader, row, false};
    csv_reader ahead = *reader;
    while (*ahead.next && !builder.is_complete && max_lines-- > 0) {
        size_t length = strcspn(ahead.next, "\n");
        if (csv_parse(parser, ahead.next, length, add_cell, end_row, &builder) < length ||
            csv_parse(parser, "\n", 1, add_cell, end_row, &builder) < 1)
            break;
        skip_line(&ahead);
    }
    if (csv_error(parser) > CSV_EPARSE)
        raise_error(DG_ERROR_MEMORY, "out of memory");
    csv_fini(parser, NULL, NULL, NULL); /* Resets it for the next row. */
    if (builder.is_complete)
        *reader = ahead;
    return builder.is_complete;
}

bool csv_take_row(csv_reader *reader, csv_row *row)
{
    if (!*reader->next)
        return false;
    /* Within a line a stray quote is text, as in `5" disk`. A row of several lines must be strictly
     * valid, or a stray quote could silently join the rows after it into one cell. */
    if (!parse_row(reader, row, 0, 1) && !parse_row(reader, row, CSV_STRICT, INT_MAX)) {
        row->has_bad_quote = true;
        skip_line(reader);
    }
    row->width = row->cells.count;
    while (row->cells.count && !*row->cells.items[row->cells.count - 1])
        row->cells.count--;
    return true;
}

/* Skips leading apostrophes, so that a cell which starts with one is escaped too and reads back. */
static bool looks_like_formula(const char *cell)
{
    cell += strspn(cell, "' \t\r\n");
    return *cell && strchr("=+-@", *cell);
}

const char *csv_unescape_formula(const char *cell)
{
    return cell + (*cell == '\'' && looks_like_formula(cell));
}

const char *csv_quote(arena *owner, const char *cell)
{
    if (looks_like_formula(cell))
        cell = arena_format(owner, "'%s", cell);
    /* Some spreadsheets split at a semicolon or a tab, and a brace could start JSON. */
    if (!strpbrk(cell, ",;\t|{\"\n\r"))
        return cell;
    size_t size = csv_write(NULL, 0, cell, strlen(cell));
    char *quoted = arena_alloc(owner, size + 1, 1);
    csv_write(quoted, size, cell, strlen(cell));
    return quoted;
}
