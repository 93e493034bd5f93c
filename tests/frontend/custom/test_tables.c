/* Replays the schemas that PyTorch's parser was recorded on. */
#include <stdlib.h>

#include "runtime/custom/schema.h"
#include "tests/support/tables.h"
#include "tests/support/testing.h"

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static json_t *sorted_sets(const string_vec *sets)
{
    const char **names = ARENA_COPY(scratch(), const char *, sets->items, sets->count);
    qsort((void *)names, (size_t)sets->count, sizeof *names, compare_strings);
    json_t *list = json_array();
    for (int i = 0; i < sets->count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

static json_t *described_value(const dg_kernel_arg *value)
{
    switch (value->kind) {
    case DG_VALUE_INT:
        return json_integer(value->integer);
    case DG_VALUE_FLOAT:
        return json_real(value->real);
    case DG_VALUE_BOOL:
        return json_boolean(value->integer);
    case DG_VALUE_STRING:
        return json_string(value->string);
    case DG_VALUE_LIST:
        break;
    default:
        return json_null();
    }
    json_t *list = json_array();
    for (int i = 0; i < value->count; i++)
        json_array_append_new(list, described_value(&value->items[i]));
    return list;
}

static json_t *described_field(const schema_field *field)
{
    const schema_type *type = &field->type;
    const schema_alias *outer = type->is_list ? &type->list_alias : &type->alias;
    json_t *alias = schema_has_alias(type)
                        ? json_pack("{so so}", "before", sorted_sets(&outer->before), "after",
                                    sorted_sets(&outer->after))
                        : json_null();
    json_t *row = json_pack("{ss ss sb sb so}", "name", field->name, "type", schema_type_text(type),
                            "kwarg_only", field->is_keyword_only, "is_write", schema_is_write(type),
                            "alias", alias);
    if (type->is_list && type->alias.before.count > 0)
        json_object_set_new(row, "element_alias", sorted_sets(&type->alias.before));
    if (type->length)
        json_object_set_new(row, "length", json_integer(type->length));
    if (field->default_text)
        json_object_set_new(row, "default", described_value(&field->default_value));
    return row;
}

static json_t *described_fields(const schema_fields *fields)
{
    json_t *list = json_array();
    for (int i = 0; i < fields->count; i++)
        json_array_append_new(list, described_field(&fields->items[i]));
    return list;
}

static bool is_recorded(json_t *row, const schema *parsed)
{
    schema bare = *parsed;
    bare.overload = "";
    json_t *got = json_pack("{sO ss ss so so}", "schema", json_object_get(row, "schema"), "name",
                            schema_qualified_name(&bare), "overload", parsed->overload, "arguments",
                            described_fields(&parsed->arguments), "returns",
                            described_fields(&parsed->results));
    bool is_equal = json_equal(got, row);
    json_decref(got);
    return is_equal;
}

static bool parses_as_recorded(json_t *row)
{
    CATCH(frame)
        return error_status() == DG_ERROR_SCHEMA && json_object_get(row, "error");
    schema parsed = schema_parse(scratch(), json_string_value(json_object_get(row, "schema")));
    schema respelled = schema_parse(scratch(), schema_text(&parsed));
    return is_recorded(row, &parsed) && is_recorded(row, &respelled);
}

TEST(schemas_parse_as_in_pytorch_and_so_does_their_standard_spelling)
{
    replay_table("schemas.jsonl", parses_as_recorded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schemas_parse_as_in_pytorch_and_so_does_their_standard_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
