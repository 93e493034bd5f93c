#include "tests/support/tables.h"

#include <stdlib.h>

#include "tests/support/files.h"
#include "tests/support/testing.h"

static void release_json(void *value)
{
    json_decref(value);
}

static bool replay_line(const char *line, bool (*agrees)(json_t *row))
{
    CATCH(frame)
        raise_again();
    json_t *row = json_loads(line, 0, NULL);
    assert_non_null(row);
    arena_defer(scratch(), release_json, row);
    assert_ok(dg_scope_begin());
    bool agreed = agrees(row);
    const char *error = dg_scope_end() == DG_OK ? "" : dg_last_error()->message;
    if (!agreed)
        print_error("differs from %s %s\n", line, error);
    return agreed;
}

void replay_table(const char *name, bool (*agrees)(json_t *row))
{
    const char *folder = getenv("DIMGUARD_TABLES");
    const char *path =
        arena_format(scratch(), "%s/%s", folder ? folder : TESTS_FOLDER "/tables", name);
    int rows = 0;
    int differences = 0;
    for (char *rest = (char *)file_contents(path); rest && *rest; rows++)
        differences += !replay_line(strsep(&rest, "\n"), agrees);
    assert_true(rows > 0);
    assert_int_equal(differences, 0);
}

bool has_text(json_t *object, const char *key, const char *wanted)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, wanted) == 0;
}

int64_t int_at(json_t *object, const char *key, int64_t otherwise)
{
    json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

dg_shape list_at(json_t *object, const char *key)
{
    json_t *values = json_object_get(object, key);
    dg_shape list = {.rank = (int)json_array_size(values)};
    for (int i = 0; i < list.rank; i++)
        list.sizes[i] = DG_INT(json_integer_value(json_array_get(values, i)));
    return list;
}
