/* A shapes file as JSON objects, one after another or in a list. */
#include <string.h>

#include <jansson.h>

#include "base/error.h"
#include "io/shape_log/reader.h"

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
        log_refuse_row(reader, line, "a call must be an object, such as {\"batch\": 2}");
    csv_row names = {.line = line};
    csv_row values = {.line = line};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        VEC_PUSH(scratch(), &names.cells, json_object_iter_key(at));
        VEC_PUSH(scratch(), &values.cells, json_cell(json_object_iter_value(at)));
    }
    log_header matched = log_match_names(reader, &names.cells);
    log_expect_complete(reader, &matched, &names);
    log_add_call(reader, &matched, &values);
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
        log_refuse_row(reader,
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

void log_read_json(log_reader *reader, const char *next)
{
    const char *end = next + strlen(next);
    for (int line = 1; next < end;) {
        size_t taken = strspn(next, " \t\n,");
        if (taken == 0 && log_starts_comment(next))
            taken = strcspn(next, "\n");
        if (taken == 0)
            taken = read_json_value(reader, next, (size_t)(end - next), line);
        for (; taken > 0; taken--)
            line += *next++ == '\n';
    }
}

bool log_is_json(const char *contents)
{
    contents += strspn(contents, " \t\n");
    while (log_starts_comment(contents)) {
        contents += strcspn(contents, "\n");
        contents += strspn(contents, " \t\n");
    }
    return contents[strspn(contents, "[ \t\n")] == '{';
}
