#include "guards/space/declarations.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"

declaration declaration_of_range(int64_t min, int64_t max, int64_t step)
{
    return (declaration){.kind = DECLARED_RANGE, .min = min, .max = max, .step = step};
}

static char *trimmed(arena *owner, const char *start, size_t length)
{
    for (; length > 0 && isspace((unsigned char)*start); length--)
        start++;
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    return arena_strndup(owner, start, length);
}

/* Reads up to the next separator, and moves past it. `*next` becomes NULL after the last field. */
static int64_t read_integer_field(const char *source, const char **next, char separator,
                                  int64_t if_empty)
{
    if (!*next)
        return if_empty;
    const char *end = strchrnul(*next, separator);
    const char *field = trimmed(scratch(), *next, (size_t)(end - *next));
    int column = (int)(*next - source) + 1;
    *next = *end ? end + 1 : NULL;
    if (*field == '\0' && if_empty >= 0)
        return if_empty;
    char *stop = NULL;
    errno = 0;
    int64_t value = strtoll(field, &stop, 10);
    if (stop == field || *stop != '\0' || errno == ERANGE)
        raise_error(DG_ERROR_DECLARATION, "'%s' at column %d of '%s' is not %s", field, column,
                    source, errno == ERANGE ? "a number that fits 64 bits" : "a whole number");
    return value;
}

static declaration parse_range(const char *source, const char *next)
{
    int64_t min = read_integer_field(source, &next, ':', 0);
    int64_t max = read_integer_field(source, &next, ':', DG_UNBOUNDED);
    int64_t step = read_integer_field(source, &next, ':', 1);
    if (next)
        raise_error(DG_ERROR_DECLARATION, "'%s' has more fields than NAME=MIN:MAX:STEP", source);
    return declaration_of_range(min, max, step);
}

static declaration parse_set(const char *source, const char *next)
{
    VEC(int64_t) sizes = {0};
    while (next)
        VEC_PUSH(scratch(), &sizes, read_integer_field(source, &next, ',', -1));
    return (declaration){.kind = DECLARED_SET, .sizes = sizes.items, .size_count = sizes.count};
}

static declaration parse_value(arena *owner, const char *source, const char *value)
{
    const char *word = trimmed(owner, value, strlen(value));
    if (strcmp(word, "dynamic") == 0 || strcmp(word, "static") == 0)
        return (declaration){.kind = word[0] == 'd' ? DECLARED_RELAXED : DECLARED_STATIC};
    if (strchr(word, ':') && !strchr(word, '`') && !strstr(word, ":="))
        return parse_range(source, value);
    /* "1-64" is a mistyped range, not a relation that gives -63. */
    bool has_no_name = word[strspn(word, "0123456789+-*/%.,() ")] == '\0';
    if (has_no_name || (strchr(word, ',') && !strpbrk(word, "(`")))
        return parse_set(source, value);
    return (declaration){.kind = DECLARED_DERIVED, .equals = word};
}

/* Finds the '=' after the name, or NULL. A name may contain '=' too, so this takes the last one
 * that is not part of a comparison or of ':='. */
static const char *find_equals(const char *source)
{
    const char *last = NULL;
    for (const char *c = strchr(source, '='); c; c = strchr(c + 1, '=')) {
        bool is_colon_equals = last && c[-1] == ':';
        if (c[1] != '=' && (c == source || !strchr("=<>!", c[-1])) && !is_colon_equals)
            last = c;
    }
    return last ? last : strrchr(source, '=');
}

declaration declaration_parse(arena *owner, const char *source)
{
    const char *equals = find_equals(source);
    char *name = trimmed(owner, source, equals ? (size_t)(equals - source) : 0);
    if (!equals || *name == '\0')
        raise_error(DG_ERROR_DECLARATION,
                    "'%s' is not NAME=MIN:MAX, NAME=MIN:MAX:STEP, NAME=A,B,C or NAME=dynamic",
                    source);
    size_t length = strlen(name);
    if (length > 2 && name[0] == '`' && name[length - 1] == '`') {
        name[length - 1] = '\0';
        name++;
    }
    declaration parsed = parse_value(owner, source, equals + 1);
    parsed.name = name;
    declaration_normalize(owner, &parsed);
    return parsed;
}

static int compare_sizes(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void sort_set(arena *owner, declaration *decl)
{
    if (decl->size_count < 1 || !decl->sizes)
        raise_error(DG_ERROR_DECLARATION, "a set of sizes must have at least one");
    int64_t *sizes = ARENA_COPY(owner, int64_t, decl->sizes, decl->size_count);
    qsort(sizes, (size_t)decl->size_count, sizeof *sizes, compare_sizes);
    int distinct = 1;
    for (int i = 1; i < decl->size_count; i++) {
        if (sizes[i] != sizes[distinct - 1])
            sizes[distinct++] = sizes[i];
    }
    decl->sizes = sizes;
    decl->size_count = distinct;
    decl->min = sizes[0];
    decl->max = sizes[distinct - 1];
    decl->step = 1;
}

void declaration_normalize(arena *owner, declaration *decl)
{
    if (decl->kind == DECLARED_SET)
        sort_set(owner, decl);
    if (!declaration_has_bounds(decl))
        return;
    const char *problem = decl->step < 1 ? "its step is less than 1" : NULL;
    if (decl->min > decl->max)
        problem = "its minimum is above its maximum";
    if (decl->min < 0)
        problem = "sizes are never negative";
    if (problem)
        raise_error(DG_ERROR_DECLARATION, "%s cannot be declared: %s", declaration_text(decl),
                    problem);
}

declaration declaration_copy(arena *owner, const declaration *decl)
{
    declaration copy = *decl;
    copy.name = arena_strdup(owner, decl->name);
    copy.equals = arena_strdup(owner, decl->equals);
    copy.sizes = ARENA_COPY(owner, int64_t, decl->sizes, decl->size_count);
    return copy;
}

declarations declarations_copy(arena *owner, const declarations *list)
{
    declarations copy = {.cover = list->cover};
    for (int i = 0; i < list->dims.count; i++)
        VEC_PUSH(owner, &copy.dims, declaration_copy(owner, &list->dims.items[i]));
    for (int i = 0; i < list->assumptions.count; i++)
        VEC_PUSH(owner, &copy.assumptions, arena_strdup(owner, list->assumptions.items[i]));
    return copy;
}

declaration *declarations_find(const declarations *list, const char *name)
{
    for (int i = 0; i < list->dims.count; i++) {
        const char *candidate = list->dims.items[i].name;
        if (candidate[0] == name[0] && strcmp(candidate, name) == 0)
            return &list->dims.items[i];
    }
    return NULL;
}

void declarations_add(arena *owner, declarations *list, const declaration *added)
{
    const declaration *earlier = declarations_find(list, added->name);
    if (!earlier)
        VEC_PUSH(owner, &list->dims, declaration_copy(owner, added));
    else if (strcmp(declaration_text(earlier), declaration_text(added)) != 0)
        raise_error(DG_ERROR_DECLARATION, "one dim is declared both as %s and as %s",
                    declaration_text(earlier), declaration_text(added));
}

const char *declaration_text(const declaration *decl)
{
    text out = {.owner = scratch()};
    if (decl->name)
        text_format(&out, "%s=", decl->name);
    for (int i = 0; i < decl->size_count; i++)
        text_format(&out, "%s%" PRId64, i ? "," : "", decl->sizes[i]);
    if (decl->kind == DECLARED_RANGE) {
        text_format(&out, "%" PRId64 ":", decl->min);
        if (decl->max != DG_UNBOUNDED)
            text_format(&out, "%" PRId64, decl->max);
        if (decl->step != 1)
            text_format(&out, ":%" PRId64, decl->step);
    }
    if (decl->kind == DECLARED_DERIVED)
        text_add(&out, decl->equals);
    if (decl->kind >= DECLARED_RELAXED)
        text_add(&out, decl->kind == DECLARED_STATIC ? "static" : "dynamic");
    return text_string(&out);
}

string_vec declarations_to_arguments(const declarations *list)
{
    string_vec words = {0};
    for (int i = 0; i < list->dims.count; i++) {
        if (list->dims.items[i].kind != DECLARED_FREE) {
            VEC_PUSH(scratch(), &words, "--dim");
            VEC_PUSH(scratch(), &words, declaration_text(&list->dims.items[i]));
        }
    }
    for (int i = 0; i < list->assumptions.count; i++) {
        VEC_PUSH(scratch(), &words, "--assume");
        VEC_PUSH(scratch(), &words, list->assumptions.items[i]);
    }
    if (list->cover)
        VEC_PUSH(scratch(), &words, "--cover");
    return words;
}

int64_t declaration_step(const declaration *decl)
{
    int64_t step = decl->kind == DECLARED_SET ? 0 : decl->step;
    for (int i = 1; i < decl->size_count; i++)
        step = int_gcd(step, decl->sizes[i] - decl->min);
    return int_max(step, 1);
}

sym declaration_condition(const declaration *decl, sym size)
{
    sym *choices = ARENA_ARRAY(scratch(), sym, decl->size_count);
    for (int i = 0; i < decl->size_count; i++)
        choices[i] = sym_eq(size, sym_const(decl->sizes[i]));
    if (decl->kind == DECLARED_SET)
        return sym_any(choices, decl->size_count);
    sym above = sym_ge(size, sym_const(decl->min));
    sym below = sym_le(size, sym_const(decl->max));
    sym on_step = sym_eq(sym_mod(size, sym_const(decl->step)), sym_const(decl->min % decl->step));
    return sym_all((sym[]){above, below, on_step}, 3);
}
