/* Op schemas in PyTorch's syntax: "ns::name.overload(Tensor(a!) x, *, int k=1) -> Tensor(a!)". */
#ifndef DIMGUARD_RUNTIME_CUSTOM_SCHEMA_H
#define DIMGUARD_RUNTIME_CUSTOM_SCHEMA_H

#include <dimguard/custom.h>

#include "base/vec.h"

typedef enum schema_base {
    SCHEMA_TENSOR,
    SCHEMA_INT,
    SCHEMA_SYM_INT,
    SCHEMA_FLOAT,
    SCHEMA_SYM_FLOAT,
    SCHEMA_BOOL,
    SCHEMA_SYM_BOOL,
    SCHEMA_SCALAR,
    SCHEMA_STRING,
    SCHEMA_DTYPE,
    SCHEMA_DEVICE,
    SCHEMA_LAYOUT,
    SCHEMA_MEMORY_FORMAT,
    SCHEMA_GENERATOR,
    SCHEMA_BASE_COUNT,
} schema_base;

/* The alias sets of an annotation such as "(a|b! -> c)". Without an annotation both are empty. A
 * bare "!" has a set of its own, "$0", "$1", ..., and nothing in `after`. */
typedef struct schema_alias {
    string_vec before;
    string_vec after;
    bool is_write;
} schema_alias;

typedef struct schema_type {
    schema_base base;
    schema_alias alias; /* For a list, that of its items. */
    bool is_optional;

    bool is_list;
    int length; /* The 2 of "int[2]", or 0. */
    bool has_optional_items;
    schema_alias list_alias;
} schema_type;

/* An argument or a result. */
typedef struct schema_field {
    const char *name; /* A result's may be empty. */
    schema_type type;
    bool is_keyword_only;
    const char *default_text; /* NULL if it has no default. */
    dg_kernel_arg default_value;
} schema_field;

typedef struct schema_fields {
    schema_field *items;
    int count;
    int capacity;
    bool is_open; /* The list ends with "...", which stands for any number of tensors. */
} schema_fields;

typedef struct schema {
    const char *name_space; /* This and `overload` are empty if absent. */
    const char *name;
    const char *overload;
    schema_fields arguments;
    schema_fields results;
} schema;

/* Raises DG_ERROR_SCHEMA, which says what was expected and where. */
schema schema_parse(arena *owner, const char *source);

/* The canonical text of a schema. These strings are in the scratch arena. */
const char *schema_text(const schema *parsed);
const char *schema_qualified_name(const schema *parsed);

/* Such as "int[2]?", without alias sets. */
const char *schema_type_text(const schema_type *type);

const char *schema_base_name(schema_base base);

/* Whether the type accepts a value of that kind, which is not None or a list. */
bool schema_base_accepts(schema_base base, dg_value_kind kind);

static inline bool schema_is_write(const schema_type *type)
{
    return type->alias.is_write || type->list_alias.is_write;
}

static inline bool schema_has_alias(const schema_type *type)
{
    return type->alias.before.count + type->list_alias.before.count > 0;
}

/* The index of the field with that name, or -1. */
int schema_find(const schema_fields *fields, const char *name);

#endif
