#include "tools/io/csv.h"

#include <string.h>

#include "base/text.h"

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

/* From the opening quote to past the closing one. False if there is none. */
static bool take_quoted(csv_reader *reader, text *cell)
{
    for (reader->next++; *reader->next; reader->next++) {
        bool is_quote = *reader->next == '"';
        reader->next += is_quote; /* Two in a row stand for one. */
        if (is_quote && *reader->next != '"')
            return true;
        reader->line += *reader->next == '\n';
        text_add_bytes(cell, reader->next, 1);
    }
    return false;
}

static const char *take_cell(arena *owner, csv_reader *reader, csv_row *row)
{
    while (*reader->next == ' ' || (*reader->next == '\t' && reader->delimiter != '\t'))
        reader->next++;
    text cell = {.owner = owner};
    if (*reader->next == '"')
        row->unclosed = !take_quoted(reader, &cell);
    size_t length = strcspn(reader->next, (const char[]){reader->delimiter, '\n', '\0'});
    text_add_bytes(&cell, reader->next, length);
    reader->next += length;
    while (cell.length && is_blank(cell.chars[cell.length - 1]))
        cell.chars[--cell.length] = '\0';
    return text_string(&cell) + strspn(text_string(&cell), " \t");
}

bool csv_take_row(arena *owner, csv_reader *reader, csv_row *row)
{
    if (!*reader->next)
        return false;
    *row = (csv_row){.line = ++reader->line};
    for (char ending = reader->delimiter; ending == reader->delimiter;) {
        VEC_PUSH(owner, &row->cells, take_cell(owner, reader, row));
        ending = *reader->next;
        reader->next += ending != '\0';
    }
    row->width = row->cells.count;
    while (row->cells.count && !*row->cells.items[row->cells.count - 1])
        row->cells.count--;
    return true;
}

/* Apostrophes count too, so that one which was added can be told from one that was there. */
static bool looks_like_formula(const char *cell)
{
    cell += strspn(cell, "' \t\r\n");
    return *cell && strchr("=+-@", *cell);
}

const char *csv_unguard(const char *cell)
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
    text out = {.owner = owner};
    text_add(&out, "\"");
    for (; *cell; cell++)
        text_format(&out, *cell == '"' ? "%c\"" : "%c", *cell);
    text_add(&out, "\"");
    return text_string(&out);
}
