#include "io/shape_log.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include <jansson.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/csv.h"
#include "io/size_text.h"
#include "io/unicode.h"

#define DELIMITERS ",;\t| "
#define MOST_TITLE_ROWS 1000
#define ABSENT (-1)

typedef struct log_reader {
    arena *owner;
    const char *path;
    const shape_columns *wanted;
    const char **loose_dims;
    shape_log log;
} log_reader;

/* Where each wanted dim stands among some names. */
typedef struct header {
    int *places;
    int width; /* Of a CSV header. */
    int found;
    const char *missing; /* A dim that is absent and has no default. */
    const char *doubled; /* A dim that two names could mean, or whose name could mean two dims. */
} header;

__attribute__((format(printf, 3, 4))) _Noreturn static void
raise_in_row(const log_reader *reader, int row, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_error(DG_ERROR_DAMAGED, "%s, row %d: %s", reader->path, row, cause);
}

/* What is left of a name when letter case, spacing and a comment sign do not count. */
static const char *loosen(const char *name)
{
    char *loose = arena_strdup(scratch(), name);
    char *end = loose;
    for (; *name; name++)
        if (!strchr(" \t\n_-#`'", *name))
            *end++ = (char)tolower((unsigned char)*name);
    *end = '\0';
    return loose;
}

static bool is_wanted(const log_reader *reader, const char *name)
{
    for (int dim = 0; dim < reader->wanted->count; dim++)
        if (strcmp(name, reader->wanted->dims[dim]) == 0)
            return true;
    return false;
}

/* A name that is exactly one dim's is never taken for another's. */
static int count_places(const log_reader *reader, const string_vec *names, int dim, bool exactly,
                        int *place)
{
    int count = 0;
    for (int i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (exactly ? strcmp(name, reader->wanted->dims[dim]) == 0
                    : !is_wanted(reader, name) && !strcmp(loosen(name), reader->loose_dims[dim])) {
            *place = i;
            count++;
        }
    }
    return count;
}

static header match_names(const log_reader *reader, const string_vec *names)
{
    const shape_columns *wanted = reader->wanted;
    header matched = {.places = ARENA_ARRAY(scratch(), int, wanted->count)};
    for (int dim = 0; dim < wanted->count; dim++) {
        int *place = &matched.places[dim];
        *place = ABSENT;
        int count = count_places(reader, names, dim, true, place);
        if (count == 0)
            count = count_places(reader, names, dim, false, place);
        matched.found += count > 0;
        for (int other = 0; other < dim; other++)
            count += *place != ABSENT && matched.places[other] == *place;
        if (count > 1)
            matched.doubled = wanted->dims[dim];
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

static void expect_complete(const log_reader *reader, const header *matched, const csv_row *names)
{
    if (matched->missing)
        raise_in_row(reader, names->line, "the dim %s is missing; the row has %s, and the model %s",
                     matched->missing, joined(names->cells.items, names->cells.count),
                     joined(reader->wanted->dims, reader->wanted->count));
    if (matched->doubled)
        raise_in_row(reader, names->line, "it is unclear which column is %s; rename one of them",
                     matched->doubled);
}

static void add_call(log_reader *reader, const header *matched, const csv_row *values)
{
    for (int dim = 0; dim < reader->wanted->count; dim++) {
        int place = matched->places[dim];
        int64_t size = reader->wanted->defaults[dim];
        if (place >= 0) {
            const char *name = reader->wanted->dims[dim];
            const char *cell = place < values->cells.count ? values->cells.items[place] : "";
            if (!*cell)
                raise_in_row(reader, values->line, "%s has no value", name);
            const char *fault = size_text_parse(cell, &size);
            if (fault)
                raise_in_row(reader, values->line, "%s is '%.60s', which %s", name, cell, fault);
        }
        VEC_PUSH(reader->owner, &reader->log.sizes, size);
    }
    VEC_PUSH(reader->owner, &reader->log.rows, values->line);
}

/* Leaves `rows` past the row that names the most dims, under the delimiter that makes it do so. */
static csv_row find_header(const log_reader *reader, csv_reader *rows)
{
    const char *start = rows->next;
    csv_row best = {.line = 1};
    int best_score = -1;
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        csv_reader trial = {.next = start, .delimiter = *delimiter};
        csv_row row;
        while (trial.line < MOST_TITLE_ROWS && csv_take_row(scratch(), &trial, &row)) {
            if (row.cells.count == 0)
                continue;
            int found = match_names(reader, &row.cells).found;
            /* A title is a sentence too, and may have the dims among its words. */
            bool is_prose =
                *delimiter == ' ' && row.cells.count > found + (*row.cells.items[0] == '#');
            int score = 2 * found - is_prose;
            if (score > best_score) {
                best_score = score;
                best = row;
                *rows = trial;
            }
        }
    }
    return best;
}

/* Also the fence around text that was copied from Markdown. */
static bool starts_comment(const char *line)
{
    return *line == '#' || strncmp(line, "//", 2) == 0 || strncmp(line, "```", 3) == 0;
}

/* A comment, or a line of dashes under a header. */
static bool is_decoration(const csv_row *row, const header *matched)
{
    bool only_dashes = true;
    for (int i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i];
        only_dashes &= !*cell || (strlen(cell) >= 3 && !cell[strspn(cell, "-=:+")]);
    }
    if (only_dashes)
        return true;
    /* "#12" may be an identifier in a column of its own. */
    const char *first = row->cells.items[0];
    return starts_comment(first) &&
           (first[0] != '#' || first[1] == ' ' || row->width < matched->width);
}

static header take_header(const log_reader *reader, csv_row *names, char delimiter)
{
    /* numpy.savetxt puts "# " before its header. */
    if (delimiter == ' ' && names->cells.count > 1 && strcmp(names->cells.items[0], "#") == 0) {
        names->cells.items++;
        names->cells.count--;
        names->width--;
    }
    header matched = match_names(reader, &names->cells);
    expect_complete(reader, &matched, names);
    matched.width = names->width;
    return matched;
}

/* Logs that were joined repeat their header, perhaps in another order. */
static bool is_header(const log_reader *reader, const csv_row *row, const header *current)
{
    for (int dim = 0; dim < reader->wanted->count; dim++) {
        int place = current->places[dim];
        if (place != ABSENT && place < row->cells.count &&
            isdigit((unsigned char)*row->cells.items[place]))
            return false;
    }
    header matched = match_names(reader, &row->cells);
    return matched.found > 0 && !matched.missing;
}

static void expect_call(const log_reader *reader, const header *current, const csv_row *row)
{
    if (row->cells.count > current->width)
        raise_in_row(reader, row->line, "it has %d cells and the header has %d", row->cells.count,
                     current->width);
    static const char *const sums[] = {"total", "totals", "subtotal", "grandtotal"};
    const char *label = loosen(row->cells.items[0]);
    for (int i = 0; i < COUNT_OF(sums); i++)
        if (strcmp(label, sums[i]) == 0)
            raise_in_row(reader, row->line, "'%s' looks like a sum and not a call; remove the row",
                         row->cells.items[0]);
}

static void read_csv(log_reader *reader, const char *contents)
{
    csv_reader rows = {.next = contents, .delimiter = ','};
    csv_row row = find_header(reader, &rows);
    header current = take_header(reader, &row, rows.delimiter);
    while (csv_take_row(scratch(), &rows, &row)) {
        if (row.unclosed)
            raise_in_row(reader, row.line, "a quote opens and never closes");
        if (is_header(reader, &row, &current)) {
            current = take_header(reader, &row, rows.delimiter);
        } else if (!is_decoration(&row, &current)) {
            expect_call(reader, &current, &row);
            add_call(reader, &current, &row);
        }
    }
}

static void release_json(void *value)
{
    json_decref(value);
}

static const char *json_cell(const json_t *value)
{
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_integer(value))
        return arena_format(scratch(), "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return arena_format(scratch(), "%.17g", json_real_value(value));
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    return json_is_null(value) ? "" : json_is_array(value) ? "[...]" : "{...}";
}

static void add_object(log_reader *reader, json_t *object, int line)
{
    if (!json_is_object(object))
        raise_in_row(reader, line, "a call must be an object, such as {\"batch\": 2}");
    csv_row names = {.line = line};
    csv_row values = {.line = line};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        VEC_PUSH(scratch(), &names.cells, json_object_iter_key(at));
        VEC_PUSH(scratch(), &values.cells, json_cell(json_object_iter_value(at)));
    }
    header matched = match_names(reader, &names.cells);
    expect_complete(reader, &matched, &names);
    add_call(reader, &matched, &values);
}

/* Reads an object or a list of them, and returns the bytes that it took. */
static size_t read_json_value(log_reader *reader, const char *next, size_t length, int line)
{
    CATCH(frame)
        raise_again();
    json_error_t error;
    json_t *value =
        json_loadb(next, length, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);
    if (!value)
        raise_in_row(reader,
                     line + (json_error_code(&error) == json_error_premature_end_of_input
                                 ? 0
                                 : error.line - 1),
                     "this is not JSON: %s", error.text);
    arena_defer(scratch(), release_json, value);
    if (!json_is_array(value))
        add_object(reader, value, line);
    for (size_t i = 0; i < json_array_size(value); i++)
        add_object(reader, json_array_get(value, i), line);
    return (size_t)error.position;
}

static void read_json(log_reader *reader, const char *next)
{
    const char *end = next + strlen(next);
    for (int line = 1; next < end;) {
        size_t taken = strspn(next, " \t\n,");
        if (taken == 0 && starts_comment(next))
            taken = strcspn(next, "\n");
        if (taken == 0)
            taken = read_json_value(reader, next, (size_t)(end - next), line);
        for (; taken > 0; taken--)
            line += *next++ == '\n';
    }
}

static bool is_json(const char *contents)
{
    contents += strspn(contents, " \t\n");
    while (starts_comment(contents)) {
        contents += strcspn(contents, "\n");
        contents += strspn(contents, " \t\n");
    }
    return contents[strspn(contents, "[ \t\n")] == '{';
}

shape_log shape_log_read(arena *owner, const char *path, const shape_columns *columns)
{
    CATCH(frame)
        raise_again();
    log_reader reader = {.owner = owner, .path = path, .wanted = columns};
    reader.loose_dims = ARENA_ARRAY(scratch(), const char *, columns->count);
    for (int dim = 0; dim < columns->count; dim++)
        reader.loose_dims[dim] = loosen(columns->dims[dim]);

    const char *contents = unicode_decode(scratch(), file_map(scratch(), path), path);
    if (is_json(contents))
        read_json(&reader, contents);
    else if (contents[strspn(contents, " \t\n")])
        read_csv(&reader, contents);
    if (reader.log.rows.count == 0)
        raise_error(DG_ERROR_DAMAGED, "%s holds no calls", path);
    return reader.log;
}

void shape_log_write(const char *path, const char *const *dims, int dim_count, const int64_t *sizes,
                     int call_count)
{
    text out = {.owner = scratch()};
    for (int dim = 0; dim < dim_count; dim++)
        text_format(&out, "%s%s", csv_quote(scratch(), dims[dim]),
                    dim + 1 < dim_count ? "," : "\n");
    for (int64_t i = 0; i < (int64_t)call_count * dim_count; i++)
        text_format(&out, "%" PRId64 "%s", sizes[i], (i + 1) % dim_count ? "," : "\n");
    file_write(path, &(file_bytes){(const unsigned char *)text_string(&out), out.length}, 1);
}
