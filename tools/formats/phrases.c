#include "tools/formats/phrases.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

/* Printed expressions stay far below this, but a message may quote any text. */
#define MAX_NESTING 100

/* From the lowest precedence to the highest, and spaced as sym_text spaces them. */
static const char *const operators[][7] = {
    {" or "},
    {" and "},
    {" == ", " != ", " <= ", " >= ", " < ", " > "},
    {" + ", " - "},
    {" * ", " // ", " % "},
};

typedef struct parser {
    phrase_reader *reader;
    const char *next;
    map parts; /* The subexpressions that `:=` has named, by name. */
    int nesting;
} parser;

static phrase *read_level(parser *p, int level);

static phrase *interned(parser *p, const phrase *result)
{
    text key = {.owner = scratch()};
    for (int i = 0; i < result->words.count; i++) {
        text_add_bytes(&key, result->words.items[i], strlen(result->words.items[i]) + 1);
        if (i < result->operands.count)
            text_add_bytes(&key, (const void *)&result->operands.items[i], sizeof(phrase *));
    }
    void **slot = map_at(scratch(), &p->reader->known, key.chars, key.length);
    if (!*slot)
        *slot = ARENA_COPY(scratch(), phrase, result, 1);
    return *slot;
}

static void add_operand(phrase *list, const char *word, phrase *operand)
{
    VEC_PUSH(scratch(), &list->words, word);
    VEC_PUSH(scratch(), &list->operands, operand);
}

/* Adds the phrase's last word, and interns it. */
static phrase *finish_phrase(parser *p, phrase *result, const char *word)
{
    VEC_PUSH(scratch(), &result->words, word);
    return interned(p, result);
}

static bool accept(parser *p, const char *word)
{
    bool is_next = strncmp(p->next, word, strlen(word)) == 0;
    p->next += is_next ? strlen(word) : 0;
    return is_next;
}

static const char *end_of_word(const char *c)
{
    while (*c == '_' || (isascii((unsigned char)*c) && isalnum((unsigned char)*c)))
        c++;
    if (*c != '`')
        return c;
    /* A backquote inside a name is doubled, so it scans like two adjacent quoted names. */
    while (*c == '`' && strchr(c + 1, '`'))
        c = strchr(c + 1, '`') + 1;
    return c;
}

static phrase *read_word(parser *p)
{
    const char *start = p->next;
    p->next = end_of_word(start);
    if (p->next == start)
        return NULL;
    const char *word = arena_strndup(scratch(), start, (size_t)(p->next - start));
    phrase *part = map_get_string(&p->parts, word);
    phrase leaf = {.kind = isdigit((unsigned char)*word) ? PHRASE_NUMBER : PHRASE_DIM};
    return part ? part : finish_phrase(p, &leaf, word);
}

static phrase *read_call(parser *p, const char *opening)
{
    phrase call = {.kind = PHRASE_LIST};
    do {
        phrase *argument = read_level(p, 0);
        if (!argument)
            return NULL;
        if (argument->kind == PHRASE_BRACKET && *opening != '(') /* Drop needless parentheses. */
            argument = argument->operands.items[0];
        add_operand(&call, call.operands.count ? ", " : opening, argument);
    } while (accept(p, ", "));
    return accept(p, ")") ? finish_phrase(p, &call, ")") : NULL;
}

/* Parenthesises the phrase if necessary, so that it can be substituted for a name. */
static phrase *parenthesized(parser *p, phrase *inner)
{
    if (inner->kind != PHRASE_LIST || *inner->words.items[inner->operands.count] == ')')
        return inner;
    phrase bracket = {.kind = PHRASE_BRACKET};
    add_operand(&bracket, "(", inner);
    return finish_phrase(p, &bracket, ")");
}

static phrase *read_parenthesized(parser *p)
{
    bool has_parts = false;
    while (strncmp(end_of_word(p->next), " := ", strlen(" := ")) == 0) {
        const char *end = end_of_word(p->next);
        const char *name = arena_strndup(scratch(), p->next, (size_t)(end - p->next));
        p->next = end + strlen(" := ");
        phrase *part = read_level(p, 0);
        if (!part || !accept(p, ", "))
            return NULL;
        *map_at_string(scratch(), &p->parts, name) = parenthesized(p, part);
        has_parts = true;
    }
    phrase *inner = read_level(p, 0);
    if (!inner || !accept(p, has_parts ? ")[-1]" : ")"))
        return NULL;
    if (has_parts)
        p->parts = (map){0};
    /* The outermost expression needs no parentheses. */
    return has_parts && p->nesting == 1 ? inner : parenthesized(p, inner);
}

static phrase *read_operand(parser *p)
{
    if (p->nesting == MAX_NESTING)
        return NULL;
    p->nesting++;
    phrase *result = NULL;
    if (accept(p, "-")) {
        phrase negation = {.kind = PHRASE_LIST};
        add_operand(&negation, "-", read_operand(p));
        result = negation.operands.items[0] ? finish_phrase(p, &negation, "") : NULL;
    } else if (accept(p, "(not ")) {
        result = read_call(p, "(not ");
    } else if (accept(p, "min(")) {
        result = read_call(p, "min(");
    } else if (accept(p, "max(")) {
        result = read_call(p, "max(");
    } else {
        result = accept(p, "(") ? read_parenthesized(p) : read_word(p);
    }
    p->nesting--;
    return result;
}

static const char *accept_operator(parser *p, int level)
{
    for (const char *const *candidate = operators[level]; *candidate; candidate++) {
        if (accept(p, *candidate))
            return *candidate;
    }
    return NULL;
}

static phrase *read_level(parser *p, int level)
{
    if (level == COUNT_OF(operators))
        return read_operand(p);
    phrase list = {.kind = PHRASE_LIST};
    const char *end = p->next;
    for (const char *word = ""; word; word = accept_operator(p, level)) {
        phrase *operand = read_level(p, level + 1);
        if (!operand)
            break;
        add_operand(&list, word, operand);
        end = p->next;
    }
    p->next = end;
    if (list.operands.count < 2)
        return list.operands.count ? list.operands.items[0] : NULL;
    return finish_phrase(p, &list, "");
}

phrase *phrase_read(phrase_reader *reader, const char **next)
{
    parser p = {reader, .next = *next};
    phrase *result = read_level(&p, 0);
    *next = p.next;
    return result;
}
