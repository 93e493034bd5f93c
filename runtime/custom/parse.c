/* The schema parser: recursive descent straight over the text. */
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/custom/schema.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define MAX_FIXED_LIST_LENGTH 1024

typedef struct parser {
    arena *owner;
    const char *source;
    const char *next;
    int unnamed_sets;
} parser;

static _Noreturn void expected(const parser *self, const char *what)
{
    raise_error(DG_ERROR_SCHEMA, "expected %s at column %td of the schema \"%s\"", what,
                self->next - self->source + 1, self->source);
}

/* The next character that is not a space. */
static char peek(parser *self)
{
    self->next += strspn(self->next, " \t\r\n");
    return *self->next;
}

static bool take(parser *self, const char *token)
{
    bool is_next = peek(self) && strncmp(self->next, token, strlen(token)) == 0;
    self->next += is_next ? strlen(token) : 0;
    return is_next;
}

static void expect(parser *self, const char *token)
{
    if (!take(self, token))
        expected(self, arena_format(scratch(), "`%s`", token));
}

static bool is_at(parser *self, const char *characters)
{
    return peek(self) && strchr(characters, *self->next);
}

/* The identifier that comes next, which may be empty, without moving past it. */
static const char *peek_word(parser *self)
{
    size_t length = is_at(self, LETTERS) ? strspn(self->next, LETTERS DIGITS) : 0;
    return arena_strndup(self->owner, self->next, length);
}

static const char *parse_word(parser *self, const char *what)
{
    const char *word = peek_word(self);
    if (!*word)
        expected(self, what);
    self->next += strlen(word);
    return word;
}

static string_vec parse_sets(parser *self)
{
    string_vec sets = {0};
    do
        VEC_PUSH(self->owner, &sets,
                 take(self, "*") ? "*" : parse_word(self, "the name of an alias set"));
    while (take(self, "|"));
    return sets;
}

static schema_alias parse_alias(parser *self)
{
    schema_alias alias = {0};
    if (take(self, "!")) {
        VEC_PUSH(self->owner, &alias.before,
                 arena_format(self->owner, "$%d", self->unnamed_sets++));
        alias.is_write = true;
    } else if (take(self, "(")) {
        alias.before = parse_sets(self);
        alias.is_write = take(self, "!");
        alias.after = take(self, "->") ? parse_sets(self) : alias.before;
        expect(self, ")");
    }
    return alias;
}

static schema_base parse_base(parser *self)
{
    const char *word = peek_word(self);
    for (int base = 0; base < SCHEMA_BASE_COUNT; base++) {
        if (strcmp(word, schema_base_name((schema_base)base)) == 0) {
            self->next += strlen(word);
            return (schema_base)base;
        }
    }
    expected(self, "a type such as Tensor, int, SymInt, float, bool, Scalar or str");
}

static int parse_length(parser *self)
{
    if (!is_at(self, DIGITS))
        return 0;
    char *end = NULL;
    long length = strtol(self->next, &end, 10);
    if (length < 1 || length > MAX_FIXED_LIST_LENGTH)
        expected(self, "a length from 1 to " DG_QUOTE_(MAX_FIXED_LIST_LENGTH));
    self->next = end;
    return (int)length;
}

static schema_type parse_type(parser *self)
{
    schema_type type = {.base = parse_base(self)};
    type.alias = parse_alias(self);
    type.is_optional = take(self, "?");
    if (!take(self, "["))
        return type;
    type.is_list = true;
    type.has_optional_items = type.is_optional;
    type.length = parse_length(self);
    expect(self, "]");
    type.list_alias = parse_alias(self);
    type.is_optional = take(self, "?");
    return type;
}

static void free_locale(void *locale)
{
    freelocale(locale);
}

static dg_kernel_arg parse_number(parser *self)
{
    /* The program's own locale may write a comma for the point. */
    locale_t c_locale = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!c_locale)
        raise_error(DG_ERROR_MEMORY, "out of memory");
    arena_defer(scratch(), free_locale, c_locale);
    char *end = NULL;
    char *integer_end = NULL;
    dg_kernel_arg value = {.real = strtod_l(self->next, &end, c_locale)};
    errno = 0;
    value.integer = strtoll(self->next, &integer_end, 10);
    value.kind = integer_end == end ? DG_VALUE_INT : DG_VALUE_FLOAT;
    if (end == self->next || (value.kind == DG_VALUE_INT && errno))
        expected(self, "a number that fits 64 bits");
    self->next = end;
    return value;
}

static dg_kernel_arg parse_string(parser *self)
{
    static const char escapes[] = "abfnrtv\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";
    text value = {.owner = self->owner};
    char quote = *self->next++;
    for (; *self->next != quote; self->next++) {
        const char *character = self->next;
        if (!*character)
            expected(self, "the quote that ends the string");
        if (*character == '\\') {
            const char *escape = *++self->next ? strchr(escapes, *self->next) : NULL;
            if (!escape)
                expected(self, "an escape such as \\n or \\\\");
            character = &meanings[escape - escapes];
        }
        text_add_bytes(&value, character, 1);
    }
    self->next++;
    return (dg_kernel_arg){DG_VALUE_STRING, .string = text_string(&value)};
}

static dg_kernel_arg parse_constant(parser *self)
{
    static const struct {
        const char *word;
        dg_value_kind kind;
        int value;
    } constants[] = {
        {"None", DG_VALUE_NONE, 0},       {"True", DG_VALUE_BOOL, 1},
        {"False", DG_VALUE_BOOL, 0},      {"float", DG_VALUE_INT, DG_FLOAT32},
        {"long", DG_VALUE_INT, DG_INT64}, {"strided", DG_VALUE_INT, 0},
        {"Mean", DG_VALUE_INT, 1},        {"contiguous_format", DG_VALUE_INT, 0},
    };
    const char *word = peek_word(self);
    for (int i = 0; i < COUNT_OF(constants); i++) {
        if (strcmp(word, constants[i].word) == 0) {
            self->next += strlen(word);
            return (dg_kernel_arg){constants[i].kind, .integer = constants[i].value,
                                   .real = constants[i].value};
        }
    }
    expected(self, "a default such as 1, 0.5, True, None, \"text\" or [1, 2]");
}

static dg_kernel_arg parse_scalar_default(parser *self, schema_base base, bool may_be_none)
{
    bool is_string = is_at(self, "'\"");
    parser start = *self;
    dg_kernel_arg value = is_string                  ? parse_string(self)
                          : is_at(self, DIGITS "-.") ? parse_number(self)
                                                     : parse_constant(self);
    if (value.kind == DG_VALUE_NONE ? !may_be_none : !schema_base_accepts(base, value.kind))
        expected(&start, arena_format(scratch(), "a default of type %s", schema_base_name(base)));
    if (value.kind == DG_VALUE_INT && (base == SCHEMA_FLOAT || base == SCHEMA_SYM_FLOAT))
        value.kind = DG_VALUE_FLOAT;
    return value;
}

static dg_kernel_arg parse_default(parser *self, const schema_type *type)
{
    VEC(dg_kernel_arg) items = {0};
    if (type->is_list && take(self, "[")) {
        while (!take(self, "]")) {
            if (items.count > 0)
                expect(self, ",");
            VEC_PUSH(self->owner, &items,
                     parse_scalar_default(self, type->base, type->has_optional_items));
        }
    } else {
        parser start = *self;
        dg_kernel_arg value = parse_scalar_default(self, type->base, type->is_optional);
        if (!type->is_list || value.kind == DG_VALUE_NONE)
            return value;
        if (type->length == 0)
            expected(&start, "a list");
        while (items.count < type->length)
            VEC_PUSH(self->owner, &items, value);
    }
    return (dg_kernel_arg){DG_VALUE_LIST, .count = items.count, .items = items.items};
}

static schema_field parse_argument(parser *self)
{
    schema_field field = {.type = parse_type(self)};
    field.name = parse_word(self, "the argument's name");
    if (take(self, "=")) {
        (void)peek(self);
        const char *start = self->next;
        field.default_value = parse_default(self, &field.type);
        field.default_text = arena_strndup(self->owner, start, (size_t)(self->next - start));
    }
    return field;
}

static schema_fields parse_arguments(parser *self)
{
    schema_fields fields = {0};
    expect(self, "(");
    if (take(self, ")"))
        return fields;
    bool after_star = false;
    bool after_default = false;
    do {
        if (take(self, "*")) {
            after_star = true;
        } else if (take(self, "...")) {
            fields.is_open = true;
        } else {
            schema_field field = parse_argument(self);
            if (after_default && !after_star && !field.default_text)
                expected(self, "a default, since an earlier argument has one,");
            after_default |= field.default_text != NULL;
            field.is_keyword_only = after_star;
            VEC_PUSH(self->owner, &fields, field);
        }
    } while (!fields.is_open && take(self, ","));
    expect(self, ")");
    return fields;
}

static schema_fields parse_results(parser *self)
{
    schema_fields fields = {.is_open = take(self, "...")};
    bool is_tuple = !fields.is_open && take(self, "(");
    if (fields.is_open || (is_tuple && take(self, ")")))
        return fields;
    do {
        schema_field field = {.type = parse_type(self)};
        field.name = peek_word(self);
        self->next += strlen(field.name);
        VEC_PUSH(self->owner, &fields, field);
    } while (is_tuple && take(self, ","));
    if (is_tuple)
        expect(self, ")");
    return fields;
}

/* Unlike in PyTorch, a namespace may contain dots and hyphens, as ONNX's domains do. */
static const char *parse_namespace(parser *self)
{
    size_t length = is_at(self, LETTERS) ? strspn(self->next, LETTERS DIGITS ".-") : 0;
    const char *start = self->next;
    self->next += length;
    if (length > 0 && take(self, "::"))
        return arena_strndup(self->owner, start, length);
    self->next = start;
    return "";
}

schema schema_parse(arena *owner, const char *source)
{
    parser self = {owner, source, source, 0};
    schema parsed = {.name_space = parse_namespace(&self), .overload = ""};
    parsed.name = parse_word(&self, "the op's name");
    if (take(&self, ".")) {
        const char *word = peek_word(&self);
        if (strcmp(word, "default") == 0 || strncmp(word, "__", 2) == 0)
            expected(&self, "an overload that is not `default` and does not start with `__`");
        parsed.overload = parse_word(&self, "the overload's name");
    }
    parsed.arguments = parse_arguments(&self);
    expect(&self, "->");
    parsed.results = parse_results(&self);
    if (peek(&self))
        expected(&self, "the end");
    return parsed;
}
