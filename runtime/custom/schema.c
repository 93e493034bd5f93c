/* Queries on a parsed schema, and its canonical text. */
#include "runtime/custom/schema.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define KIND(name) (1U << DG_VALUE_##name)

static const struct {
    const char *name;
    unsigned kinds;
} bases[SCHEMA_BASE_COUNT] = {
    [SCHEMA_TENSOR] = {"Tensor", KIND(TENSOR)},
    [SCHEMA_INT] = {"int", KIND(INT)},
    [SCHEMA_SYM_INT] = {"SymInt", KIND(INT)},
    [SCHEMA_FLOAT] = {"float", KIND(FLOAT) | KIND(INT)},
    [SCHEMA_SYM_FLOAT] = {"SymFloat", KIND(FLOAT) | KIND(INT)},
    [SCHEMA_BOOL] = {"bool", KIND(BOOL)},
    [SCHEMA_SYM_BOOL] = {"SymBool", KIND(BOOL)},
    [SCHEMA_SCALAR] = {"Scalar", KIND(FLOAT) | KIND(INT) | KIND(BOOL)},
    [SCHEMA_STRING] = {"str", KIND(STRING)},
    [SCHEMA_DTYPE] = {"ScalarType", KIND(INT)},
    [SCHEMA_DEVICE] = {"Device", KIND(STRING)},
    [SCHEMA_LAYOUT] = {"Layout", KIND(INT)},
    [SCHEMA_MEMORY_FORMAT] = {"MemoryFormat", KIND(INT)},
    [SCHEMA_GENERATOR] = {"Generator", 0},
};

const char *schema_base_name(schema_base base)
{
    return bases[base].name;
}

bool schema_base_accepts(schema_base base, dg_value_kind kind)
{
    return (unsigned)kind <= DG_VALUE_LIST && (bases[base].kinds >> kind & 1);
}

int schema_find(const schema_fields *fields, const char *name)
{
    for (int i = 0; i < fields->count; i++) {
        if (strcmp(fields->items[i].name, name) == 0)
            return i;
    }
    return -1;
}

static const char *sets_text(const string_vec *sets)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < sets->count; i++) {
        text_separate(&out, "|");
        text_add(&out, sets->items[i]);
    }
    return text_string(&out);
}

static void print_alias(text *out, const schema_alias *alias)
{
    const char *mark = alias->is_write ? "!" : "";
    const char *before = sets_text(&alias->before);
    const char *after = sets_text(&alias->after);
    if (alias->after.count == 0)
        text_add(out, mark);
    else if (strcmp(before, after) == 0)
        text_format(out, "(%s%s)", before, mark);
    else
        text_format(out, "(%s%s -> %s)", before, mark, after);
}

static void print_type(text *out, const schema_type *type)
{
    text_add(out, schema_base_name(type->base));
    print_alias(out, &type->alias);
    text_add(out, type->has_optional_items ? "?" : "");
    if (type->length)
        text_format(out, "[%d]", type->length);
    else if (type->is_list)
        text_add(out, "[]");
    print_alias(out, &type->list_alias);
    text_add(out, type->is_optional ? "?" : "");
}

const char *schema_type_text(const schema_type *type)
{
    schema_type bare = *type;
    bare.alias = bare.list_alias = (schema_alias){0};
    text out = {.owner = scratch()};
    print_type(&out, &bare);
    return text_string(&out);
}

static const char *fields_text(const schema_fields *fields)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < fields->count; i++) {
        const schema_field *field = &fields->items[i];
        text_separate(&out, ", ");
        if (field->is_keyword_only && (i == 0 || !fields->items[i - 1].is_keyword_only))
            text_add(&out, "*, ");
        print_type(&out, &field->type);
        if (*field->name)
            text_format(&out, " %s", field->name);
        if (field->default_text)
            text_format(&out, "=%s", field->default_text);
    }
    if (fields->is_open) {
        text_separate(&out, ", ");
        text_add(&out, "...");
    }
    return text_string(&out);
}

const char *schema_qualified_name(const schema *parsed)
{
    return arena_format(scratch(), "%s%s%s%s%s", parsed->name_space,
                        *parsed->name_space ? "::" : "", parsed->name, *parsed->overload ? "." : "",
                        parsed->overload);
}

const char *schema_text(const schema *parsed)
{
    const schema_fields *results = &parsed->results;
    bool is_bare = results->count + results->is_open == 1;
    return arena_format(scratch(), "%s(%s) -> %s%s%s", schema_qualified_name(parsed),
                        fields_text(&parsed->arguments), is_bare ? "" : "(", fields_text(results),
                        is_bare ? "" : ")");
}
