#include "tools/io/shapes_file/reader.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tools/io/size_text.h"
#include "tools/io/unicode.h"

void shapes_file_refuse_row(const shapes_file_reader *reader, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_error(DG_ERROR_DAMAGED, "%s, row %d: %s", reader->path, line, cause);
}

/* A suffix for an error about unmatched text, since the file's encoding may be the cause. */
static const char *encoding_hint(const char *string)
{
    while (*string)
        if (utf8_take(&string) == UTF8_INVALID)
            return "; the file is not UTF-8, so save it as that";
    return "";
}

const char *shapes_file_normalize_name(const char *name)
{
    char *loose = arena_strdup(scratch(), name);
    char *end = loose;
    for (; *name; name++)
        if (!strchr(" \t\n_-#`'", *name))
            *end++ = (char)tolower((unsigned char)*name);
    *end = '\0';
    return loose;
}

static bool is_wanted(const shapes_file_reader *reader, const char *name)
{
    for (int dim = 0; dim < reader->wanted->count; dim++)
        if (strcmp(name, reader->wanted->dims[dim]) == 0)
            return true;
    return false;
}

/* Counts the columns that match the dim. A name that is exactly one dim's never matches another dim
 * loosely. */
static int count_columns(const shapes_file_reader *reader, const string_vec *names, int dim,
                         bool exactly, int *column)
{
    int count = 0;
    for (int i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (exactly ? strcmp(name, reader->wanted->dims[dim]) == 0
                    : !is_wanted(reader, name) &&
                          !strcmp(shapes_file_normalize_name(name), reader->normalized_dims[dim])) {
            *column = i;
            count++;
        }
    }
    return count;
}

shapes_file_header shapes_file_match_names(const shapes_file_reader *reader,
                                           const string_vec *names)
{
    const shape_columns *wanted = reader->wanted;
    shapes_file_header matched = {.columns = ARENA_ARRAY(scratch(), int, wanted->count)};
    for (int dim = 0; dim < wanted->count; dim++) {
        int *column = &matched.columns[dim];
        *column = NO_COLUMN;
        int count = count_columns(reader, names, dim, true, column);
        if (count == 0)
            count = count_columns(reader, names, dim, false, column);
        matched.matched_count += count > 0;
        for (int other = 0; other < dim; other++)
            count += *column != NO_COLUMN && matched.columns[other] == *column;
        if (count > 1)
            matched.ambiguous = wanted->dims[dim];
        if (count == 0 && wanted->defaults[dim] == NO_DEFAULT_SIZE && !matched.missing)
            matched.missing = wanted->dims[dim];
    }
    return matched;
}

static const char *joined(const char *const *names, int count)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < count; i++)
        text_format(&out, "%s%.60s", i ? ", " : "", names[i]);
    return count ? text_string(&out) : "nothing";
}

void shapes_file_expect_complete(const shapes_file_reader *reader,
                                 const shapes_file_header *matched, const csv_row *names)
{
    if (matched->missing) {
        const char *hint = "";
        for (int i = 0; i < names->cells.count && !*hint; i++)
            hint = encoding_hint(names->cells.items[i]);
        shapes_file_refuse_row(reader, names->line,
                               "the dim %s is missing; the row has %s, and the model %s%s",
                               matched->missing, joined(names->cells.items, names->cells.count),
                               joined(reader->wanted->dims, reader->wanted->count), hint);
    }
    if (matched->ambiguous)
        shapes_file_refuse_row(reader, names->line,
                               "it is unclear which column is %s; rename one of them",
                               matched->ambiguous);
}

void shapes_file_add_call(shapes_file_reader *reader, const shapes_file_header *matched,
                          const csv_row *values)
{
    for (int dim = 0; dim < reader->wanted->count; dim++) {
        int column = matched->columns[dim];
        int64_t size = reader->wanted->defaults[dim];
        if (column >= 0) {
            const char *name = reader->wanted->dims[dim];
            const char *cell = column < values->cells.count ? values->cells.items[column] : "";
            if (!*cell)
                shapes_file_refuse_row(reader, values->line, "%s has no value", name);
            const char *fault = size_text_parse(cell, &size);
            if (fault)
                shapes_file_refuse_row(reader, values->line, "%s is '%.60s', which %s%s", name,
                                       cell, fault, encoding_hint(cell));
        }
        VEC_PUSH(reader->owner, &reader->result.sizes, size);
    }
    VEC_PUSH(reader->owner, &reader->result.line_numbers, values->line);
}

bool shapes_file_starts_comment(const char *line)
{
    return *line == '#' || strncmp(line, "//", 2) == 0 || strncmp(line, "```", 3) == 0;
}
