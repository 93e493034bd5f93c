/* Reads a shapes file of JSON objects, one after another or in a list. */
#include <string.h>

#include <jansson.h>

#include "base/error.h"
#include "base/text.h"
#include "jit/inspect/record_sizes.h"
#include "tools/io/shapes_file/reader.h"

#define MAX_LISTED_TAGS 8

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

static const char *identity_in(const char *tag)
{
    const char *sign = strrchr(tag, '#');
    return sign ? sign + 1 : tag;
}

/* The tag of the model that the call was recorded from, or NULL. */
static const char *tag_in(const json_t *object)
{
    return json_string_value(json_object_get(object, SHAPES_FILE_MODEL_KEY));
}

/* `keep_alive` is an arena that outlives the object. */
typedef void (*object_step)(shapes_file_reader *reader, arena *keep_alive, json_t *object,
                            int line);

static void note_tag(shapes_file_reader *reader, arena *keep_alive, json_t *object, int line)
{
    (void)line;
    const char *tag = tag_in(object);
    void **seen =
        tag ? map_at_string(keep_alive, &reader->tags_by_identity, identity_in(tag)) : NULL;
    if (seen && !*seen) {
        *seen = arena_strdup(keep_alive, tag);
        VEC_PUSH(keep_alive, &reader->tags, *seen);
    }
}

static void add_object(shapes_file_reader *reader, arena *keep_alive, json_t *object, int line)
{
    (void)keep_alive;
    if (!json_is_object(object))
        shapes_file_refuse_row(reader, line, "a call must be an object, such as {\"batch\": 2}");
    if (reader->wanted_tag && tag_in(object) &&
        strcmp(identity_in(tag_in(object)), identity_in(reader->wanted_tag)) != 0) {
        reader->result.skipped_count++;
        return;
    }
    csv_row names = {.line = line};
    csv_row values = {.line = line};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        VEC_PUSH(scratch(), &names.cells, json_object_iter_key(at));
        VEC_PUSH(scratch(), &values.cells, json_cell(json_object_iter_value(at)));
    }
    shapes_file_header matched = shapes_file_match_names(reader, &names.cells);
    shapes_file_expect_complete(reader, &matched, &names);
    shapes_file_add_call(reader, &matched, &values);
}

/* Reads an object or a list of them, and returns the number of bytes consumed. */
static size_t read_json_value(shapes_file_reader *reader, const char *next, size_t length, int line,
                              object_step step)
{
    arena *keep_alive = scratch();
    CATCH(frame)
        raise_again();
    json_error_t error;
    json_t *value =
        json_loadb(next, length, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);
    if (!value)
        shapes_file_refuse_row(reader,
                               line + (json_error_code(&error) == json_error_premature_end_of_input
                                           ? 0
                                           : error.line - 1),
                               "this is not JSON: %s", error.text);
    arena_defer(scratch(), release_json, value);
    if (!json_is_array(value))
        step(reader, keep_alive, value, line);
    for (size_t i = 0; i < json_array_size(value); i++)
        step(reader, keep_alive, json_array_get(value, i), line);
    return (size_t)error.position;
}

static void for_each_object(shapes_file_reader *reader, const char *next, object_step step)
{
    const char *end = next + strlen(next);
    for (int line = 1; next < end;) {
        size_t consumed = strspn(next, " \t\n,");
        if (consumed == 0 && shapes_file_starts_comment(next))
            consumed = strcspn(next, "\n");
        if (consumed == 0)
            consumed = read_json_value(reader, next, (size_t)(end - next), line, step);
        for (; consumed > 0; consumed--)
            line += *next++ == '\n';
    }
}

/* Selects this model's calls from a file that holds several models' calls. One model's calls may be
 * replayed on another, such as its quantised form, but a mixture may not. */
static void choose_model(shapes_file_reader *reader)
{
    const shape_columns *wanted = reader->wanted;
    reader->wanted_tag = wanted->tag_of ? wanted->tag_of(wanted->model) : "";
    if (map_get_string(&reader->tags_by_identity, identity_in(reader->wanted_tag)))
        return;
    text listed = {.owner = scratch()};
    for (int i = 0; i < reader->tags.count && i < MAX_LISTED_TAGS; i++)
        text_format(&listed, "%s%.80s", i ? ", " : "", reader->tags.items[i]);
    raise_error(DG_ERROR_DAMAGED,
                "%s has the calls of %d models (%s%s), and this is none of them; to replay those "
                "of one, copy its lines to another file",
                reader->path, reader->tags.count, text_string(&listed),
                reader->tags.count > MAX_LISTED_TAGS ? ", ..." : "");
}

void shapes_file_read_json(shapes_file_reader *reader, const char *contents)
{
    if (strstr(contents, SHAPES_FILE_MODEL_KEY))
        for_each_object(reader, contents, note_tag);
    if (reader->tags.count > 1)
        choose_model(reader);
    for_each_object(reader, contents, add_object);
}

bool shapes_file_is_json(const char *contents)
{
    contents += strspn(contents, " \t\n");
    while (shapes_file_starts_comment(contents)) {
        contents += strcspn(contents, "\n");
        contents += strspn(contents, " \t\n");
    }
    return contents[strspn(contents, "[ \t\n")] == '{';
}
