#include "symbolic/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#define MAX_NESTING 200

typedef struct parser {
    const char *source;
    const char *next;
    int nesting;
    sym_resolver resolve;
    void *context;
    map parts; /* The values of the `NAME :=` definitions so far. */
} parser;

static sym parse_or(parser *p);

_Noreturn static void reject(const parser *p, const char *problem)
{
    int column = 1;
    for (const char *c = p->source; c < p->next; c++)
        column += ((unsigned char)*c & 0xc0) != 0x80;
    raise_error(DG_ERROR_DECLARATION, "%s at column %d of the expression\n    %s\n    %*s", problem,
                column, p->source, column, "^");
}

static bool is_name_char(char c)
{
    return c == '_' || !isascii((unsigned char)c) || isalnum((unsigned char)c);
}

static char peek(parser *p)
{
    while (isspace((unsigned char)*p->next))
        p->next++;
    return *p->next;
}

static bool accept(parser *p, const char *token)
{
    size_t length = strlen(token);
    peek(p);
    if (strncmp(p->next, token, length) != 0 ||
        (is_name_char(token[0]) && is_name_char(p->next[length])))
        return false;
    p->next += length;
    return true;
}

static void expect(parser *p, const char *token)
{
    if (!accept(p, token))
        reject(p, arena_format(scratch(), "expected '%s'", token));
}

static sym parse_number(parser *p)
{
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(p->next, &end, 10);
    if (errno == ERANGE)
        reject(p, "a number that does not fit 64 bits");
    if (*end == '.' || is_name_char(*end))
        reject(p, "expected a whole number");
    p->next = end;
    return sym_const(value);
}

/* A backquote inside the name is doubled. */
static const char *parse_quoted_name(parser *p)
{
    text name = {.owner = scratch()};
    const char *c = p->next + 1;
    for (; *c != '`' || c[1] == '`'; c += 1 + (*c == '`')) {
        if (*c == '\0')
            reject(p, "a backquote that is never closed");
        text_add_bytes(&name, c, 1);
    }
    p->next = c + 1;
    return text_string(&name);
}

/* INPUT[AXIS] needs no backquotes. */
static const char *parse_bare_name(parser *p)
{
    const char *start = p->next;
    while (is_name_char(*p->next))
        p->next++;
    if (*p->next == '[') {
        size_t digits = strspn(p->next + 1, "-0123456789");
        if (digits > 0 && p->next[1 + digits] == ']')
            p->next += digits + 2;
    }
    return arena_strndup(scratch(), start, (size_t)(p->next - start));
}

static sym parse_call(parser *p, sym (*combine)(sym, sym))
{
    sym result = parse_or(p);
    expect(p, ",");
    do
        result = combine(result, parse_or(p));
    while (accept(p, ","));
    expect(p, ")");
    return result;
}

/* If `NAME :=` comes next, consumes it and returns the name. Otherwise NULL. */
static const char *accept_definition(parser *p)
{
    peek(p);
    const char *start = p->next;
    while (is_name_char(*p->next))
        p->next++;
    size_t length = (size_t)(p->next - start);
    if (length > 0 && !isdigit((unsigned char)*start) && accept(p, ":="))
        return arena_strndup(scratch(), start, length);
    p->next = start;
    return NULL;
}

/* What follows a '(': an expression, or `NAME := PART, ..., EXPRESSION)[-1]`. */
static sym parse_parenthesized(parser *p)
{
    bool has_parts = false;
    for (const char *name = accept_definition(p); name; name = accept_definition(p)) {
        sym value = parse_or(p);
        *map_at_string(scratch(), &p->parts, name) = ARENA_COPY(scratch(), sym, &value, 1);
        expect(p, ",");
        has_parts = true;
    }
    sym inner = parse_or(p);
    expect(p, ")");
    if (has_parts)
        expect(p, "[-1]");
    return inner;
}

static sym parse_primary(parser *p)
{
    if (accept(p, "("))
        return parse_parenthesized(p);
    if (isdigit((unsigned char)peek(p)))
        return parse_number(p);
    if (peek(p) == '`')
        return p->resolve(parse_quoted_name(p), p->context);
    parser before = *p;
    if (!is_name_char(peek(p)) || accept(p, "and") || accept(p, "or") || accept(p, "not"))
        reject(&before, "expected a number, a dim or '('");
    const char *name = parse_bare_name(p);
    if (accept(p, "(")) {
        if (strcmp(name, "min") != 0 && strcmp(name, "max") != 0)
            reject(&before, "a function other than min and max");
        return parse_call(p, strcmp(name, "min") == 0 ? sym_min : sym_max);
    }
    if (strcmp(name, "True") == 0 || strcmp(name, "False") == 0)
        return sym_const(name[0] == 'T');
    const sym *part = map_get_string(&p->parts, name);
    return part ? *part : p->resolve(name, p->context);
}

static sym parse_signed(parser *p)
{
    bool negative = false;
    while (peek(p) == '-' || peek(p) == '+')
        negative ^= *p->next++ == '-';
    sym value = parse_primary(p);
    return negative ? sym_neg(value) : value;
}

static sym parse_divisor(parser *p)
{
    peek(p);
    parser before = *p;
    sym divisor = parse_signed(p);
    if (sym_is(divisor, 0))
        reject(&before, "a division by zero");
    return divisor;
}

static sym parse_product(parser *p)
{
    sym result = parse_signed(p);
    for (;;) {
        if (accept(p, "*"))
            result = sym_mul(result, parse_signed(p));
        else if (accept(p, "//"))
            result = sym_div(result, parse_divisor(p));
        else if (accept(p, "%"))
            result = sym_mod(result, parse_divisor(p));
        else if (peek(p) == '/')
            reject(p, "sizes are whole numbers: write '//' for the '/'");
        else
            return result;
    }
}

static sym parse_sum(parser *p)
{
    sym_vec addends = {0};
    VEC_PUSH(scratch(), &addends, parse_product(p));
    while (peek(p) == '+' || peek(p) == '-') {
        int sign = *p->next++ == '-' ? -1 : 1;
        VEC_PUSH(scratch(), &addends, sym_scale(parse_product(p), sign));
    }
    return sym_sum(addends.items, addends.count);
}

/* Comparisons chain: a < b < c is a < b and b < c. */
static sym parse_comparison(parser *p)
{
    static const struct {
        const char *token;
        sym (*compare)(sym, sym);
    } relations[] = {{"==", sym_eq}, {"!=", sym_ne}, {"<=", sym_le},
                     {">=", sym_ge}, {"<", sym_lt},  {">", sym_gt}};
    sym left = parse_sum(p);
    sym chain = sym_const(1);
    for (int links = 0;; links++) {
        int found = 0;
        while (found < COUNT_OF(relations) && !accept(p, relations[found].token))
            found++;
        if (found == COUNT_OF(relations) && peek(p) == '=')
            reject(p, "write '==' for the '='");
        if (found == COUNT_OF(relations))
            return links ? chain : left;
        sym right = parse_sum(p);
        chain = sym_and(chain, relations[found].compare(left, right));
        left = right;
    }
}

static sym parse_not(parser *p)
{
    if (++p->nesting > MAX_NESTING)
        raise_at(NULL, DG_ERROR_LIMIT, "an expression is nested more than %d deep", MAX_NESTING);
    sym result = accept(p, "not") ? sym_not(parse_not(p)) : parse_comparison(p);
    p->nesting--;
    return result;
}

/* On numbers, Python's `and` and `or` give one of their operands. */
static sym parse_and(parser *p)
{
    sym result = parse_not(p);
    while (accept(p, "and")) {
        sym next = parse_not(p);
        result =
            sym_is_condition(next) ? sym_and(result, next) : sym_select(result, next, sym_const(0));
    }
    return result;
}

static sym parse_or(parser *p)
{
    sym result = parse_and(p);
    while (accept(p, "or")) {
        sym next = parse_and(p);
        bool logical = sym_is_condition(result) && sym_is_condition(next);
        result = logical ? sym_or(result, next) : sym_select(result, result, next);
    }
    return result;
}

sym sym_parse(const char *source, sym_resolver resolve, void *context)
{
    parser p = {source, source, 0, resolve, context, {0}};
    sym result = parse_or(&p);
    if (peek(&p) != '\0')
        reject(&p, "expected an operator or the end");
    return result;
}
